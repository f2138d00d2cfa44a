"""Decide which code a node runs now: the graph's own, a redefinition, or a replacement.

A *replacement* is an action given to `Debugger.replace`. A *redefinition* is a newer function
with the name of one that an action may run; `_redefinitions` finds those. To *rewrap* is to
copy the wrappers around the old function, such as `retry(f)`, with the new function inside.

What always holds:
    The user's graph, functions and wrappers are never changed.
    No wrapper is dropped. If one cannot be rewrapped, the old code runs, and the user is told.
    A function that is defined again without a change is not announced, and forks nothing.
"""

import copy
import dis
import inspect
from collections.abc import Callable, Iterator, MutableMapping
from contextlib import suppress
from functools import WRAPPER_ASSIGNMENTS, lru_cache, partial
from itertools import pairwise
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple, TypeAlias

from lgkit._introspect import captured, has_invoke, is_a, is_graph, is_tool, parts_of
from lgkit._redefinitions import (
    Redefinition,
    held_by,
    holds,
    is_from_cell,
    reaches,
    redefinitions,
    within_reach,
    wrapper_kinds,
)
from lgkit.debugger._fingerprints import (
    describe,
    fingerprint,
    functions_in,
    inherit_fingerprint,
    own_fingerprint,
    settings_of,
)
from lgkit.debugger._marks import marks_of
from lgkit.debugger._shape import Shape

Place: TypeAlias = tuple[str, ...]
"""A node's name, after the names of the nodes that call its graph."""


class _Reloaded(NamedTuple):
    """The action that was given, its redefinitions, and the action with those put in."""

    given: Any
    found: list[Redefinition]
    action: Any


class Code:
    """The code that one debugger runs, for a graph and all its subgraphs.

    Attributes:
        reloads: Whether redefinitions are picked up.
        is_fixed: Whether the code is taken not to change, so that it is looked at only once.
    """

    def __init__(self, *, reload: bool, announce: Callable[[str], None]) -> None:
        self.reloads, self.is_fixed = reload, False
        self._known: dict[tuple[str, Place], Any] = {}
        self._replacements: dict[Place, Any] = {}
        self._announce = announce
        # By place and id of the given action. A copied wrapper is kept, as it may have state.
        self._reloaded: dict[tuple[Place, int], _Reloaded] = {}
        # By place and old function: the definition that the user last heard of.
        self._told: dict[tuple[Place, FunctionType], list[str]] = {}
        # The redefinitions that could not be put in, of which the user has been told.
        self._warned: dict[tuple[Place, FunctionType, int], Any] = {}
        # By place: the hidden functions as they were when this debugger first met the node.
        self._first_hidden: dict[Place, dict[str, list[str]]] = {}

    def fix(self, known: dict[Any, Any]) -> None:
        """Share what is worked out about the outermost graph with its other debuggers."""
        self.is_fixed, self._known = True, known

    def _once(self, work: Callable[[Shape, Place], Any], shape: Shape, place: Place) -> Any:
        """A node may call another subgraph each time, so nothing inside one is remembered."""
        if not self.is_fixed or len(place) > 1:
            return work(shape, place)
        if (key := (work.__name__, place)) not in self._known:
            self._known[key] = work(shape, place)
        return self._known[key]

    def replace(self, place: Place, action: Any) -> None:
        """Have a node run `action` from now on."""
        self._replacements[place] = action

    def forget_replacements(self) -> None:
        self._replacements.clear()

    def resolve(self, shape: Shape | None, place: Place, action: Any, *, router: bool) -> Any:
        """Return what to call in place of a node's action or router, and announce any change.

        Args:
            shape: The graph that the node is in, if that is known.
            place: The node.
            action: What the graph holds.
            router: Whether `action` is one of the node's routers.
        """
        return self._reload(shape, place, action, router=router).action

    def last_resolved(self, place: Place, action: Any) -> Any:
        """Return what last stood for a node's action. This changes nothing, so a view may ask."""
        given = self._replacements.get(place, action)
        known = self._reloaded.get((place, id(given)))
        return known.action if known else given

    def fingerprint(self, shape: Shape, place: Place) -> str:
        """Return the fingerprint of a node's action, routers, edges and subgraph, as of now.

        The marks of its prompts and models follow, if it has any.
        """
        return str(self._once(self._fingerprint, shape, place))

    def _fingerprint(self, shape: Shape, place: Place) -> str:
        code = self._node_and_routers(shape, place) if place[-1] in shape.wiring else []
        marks = marks_of([each.action for each in code])
        return " ".join([fingerprint(self._describe(shape, place, ())), *marks])

    def settings(self, shape: Shape, place: Place) -> dict[str, object]:
        """Return the globals, such as prompts and models, that a node and its routers read."""
        return dict(self._once(self._settings, shape, place))

    def _settings(self, shape: Shape, place: Place) -> dict[str, object]:
        if place[-1] not in shape.wiring:
            return {}
        return settings_of([each.action for each in self._node_and_routers(shape, place)])

    def _describe(self, shape: Shape, place: Place, within: tuple[Any, ...]) -> object:
        """`within` lists the graphs that call this one, since a graph may call itself."""
        wiring = shape.wiring.get(place[-1])
        if wiring is None or any(shape.graph is graph for graph in within):
            return None
        code = self._node_and_routers(shape, place)
        parts: list[object] = [*(describe(each.action) for each in code), wiring.targets]
        parts += self._hidden_changes(shape, place, code)
        if child := _child_in_recipe(shape, place):
            inside = (*within, shape.graph)
            parts += [self._describe(child, (*place, node), inside) for node in child.wiring]
        # A subgraph that is only known once it is called may have had a node replaced, too.
        inner = [p for p in self._replacements if len(p) > len(place) and p[: len(place)] == place]
        return parts + [describe(self._replacements[p]) for p in inner]

    def _hidden_changes(self, shape: Shape, place: Place, code: list[_Reloaded]) -> list[object]:
        """Return the hidden functions of a node that have changed since it was first met.

        A function is *hidden* if the node may run it, but the fixed recipe for fingerprints leaves
        it out: one in an attribute, say, or in a subgraph that a helper calls. While none has
        changed the list is empty, so the fingerprint is the one that stored threads have.
        """
        seen = {function for each in code for function in functions_in(each.action)}
        known = [shape.graph, getattr(_child_in_recipe(shape, place), "graph", None)]
        code = [*code, *self._code_inside(shape, place, code, known)]
        if place not in self._first_hidden:
            given = [each.given for each in code]
            self._first_hidden[place] = _fingerprints_by_name(given, set())
        first = self._first_hidden[place]
        now = _fingerprints_by_name([each.action for each in code], seen)
        return [
            (name, found)
            for name, found in now.items()
            if not set(found) <= set(first.get(name, found))
        ]

    def _code_inside(
        self, shape: Shape, place: Place, code: list[_Reloaded], known: list[Any]
    ) -> Iterator[_Reloaded]:
        """Yield the nodes and routers of the graphs that `code` may run, at any depth.

        The graphs in `known` are left out, and the others are added to it.
        """
        reach = [item for each in code for item in within_reach(each.action, in_graphs=False)]
        for item in filter(is_graph, reach):
            if any(item is graph for graph in known):
                continue
            known.append(item)
            child = shape.shape_of(item)
            for node in child.wiring:
                inner = self._node_and_routers(child, (*place, node))
                yield from inner
                yield from self._code_inside(child, (*place, node), inner, known)

    def _node_and_routers(self, shape: Shape, place: Place) -> list[_Reloaded]:
        wiring = shape.wiring[place[-1]]
        node = self._reload(shape, place, wiring.action, router=False)
        return [node, *(self._reload(shape, place, each, router=True) for each in wiring.routers)]

    def _reload(self, shape: Shape | None, place: Place, action: Any, *, router: bool) -> _Reloaded:
        given = action if router else self._replacements.get(place, action)
        # The nodes of a subgraph are resolved when they run.
        found = redefinitions(given, _actions_of(shape), in_graphs=False) if self.reloads else []
        if not found:
            return _Reloaded(given, found, given)
        known = self._reloaded.get((place, id(given)))
        if known is None or [id(r.named) for r in known.found] != [id(r.named) for r in found]:
            who = f"{'The router of' if router else 'Node'} {place[-1]!r}"
            known = self._reloaded[place, id(given)] = self._put_in(found, given, place, who)
        return known

    def _put_in(self, found: list[Redefinition], given: Any, place: Place, who: str) -> _Reloaded:
        """Swap each function that can be swapped, and tell the user of each that has changed."""
        action, reasons = given, {}
        for each in found:
            if each.is_nested or not holds(action, each.old):
                continue
            rewrap = _Rewrap(each)
            try:
                action = rewrap.apply(action)
            except _CannotRewrap as reason:
                reasons[each.old] = str(reason)
                continue
            if self._is_news(place, each, rewrap.replaced, each.named):
                where = ", inside the wrapper that it had" if rewrap.kept_wrapper else ""
                self._announce(f"{who} now runs the new {each.name}(){where}.")
        for each in found:
            is_reached = reaches(action, each.old, in_graphs=False)
            is_left = is_reached and not reaches(each.named, each.old)
            if each.changed and is_left and (place, each.old, id(each.new)) not in self._warned:
                self._warned[place, each.old, id(each.new)] = each.new
                self._announce(
                    f"{who} still runs the old {each.name}(), because "
                    f"{reasons.get(each.old) or _why_out_of_reach(each)}. "
                    "Make what holds it again, build the graph again and call use(graph)."
                )
        return _Reloaded(given, found, action)

    def _is_news(self, place: Place, found: Redefinition, before: Any, now: Any) -> bool:
        """Tell whether `now` differs from what the user last heard of, which was first `before`."""
        earlier = self._told.get((place, found.old)) or _fingerprints(before)
        current = self._told[place, found.old] = _fingerprints(now)
        return earlier != current


def _child_in_recipe(shape: Shape, place: Place) -> Shape | None:
    """Return a node's subgraph, unless it is of the other runtime, which fingerprints leave out."""
    child = shape.subgraphs.get(place[-1])
    return child if type(child) is type(shape) else None


def _actions_of(shape: Shape | None) -> Iterator[Any]:
    for wiring in shape.wiring.values() if shape else ():
        yield from (wiring.action, *wiring.routers)


def _why_out_of_reach(found: Redefinition) -> str:
    if found.is_nested:
        return f"it comes from an earlier definition of {found.name.partition('.')[0]}"
    return "a global variable holds it"


def _fingerprints_by_name(actions: list[Any], skip: set[FunctionType]) -> dict[str, list[str]]:
    """Return the fingerprints of the user's named functions that the actions may run."""
    found: dict[str, list[str]] = {}
    for item in (item for action in actions for item in within_reach(action, in_graphs=False)):
        is_users = isinstance(item, FunctionType) and is_from_cell(item)
        if is_users and item not in skip and item.__code__.co_name != "<lambda>":
            found.setdefault(item.__code__.co_qualname, []).append(own_fingerprint(item))
    return found


def _fingerprints(action: Any) -> list[str]:
    return [own_fingerprint(item) for item in held_by(action) if isinstance(item, FunctionType)]


class _CannotRewrap(Exception):
    """Its text is the reason, and ends the sentence "It still runs the old f(), because ..."."""


_CACHED = type(lru_cache(len))
_WAYS_TO_CALL = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class _Rewrap:
    """Copies an action with one function renewed. Whatever does not hold that function is shared.

    Nothing shows which wrappers came from decorators on the old definition, and which were put
    around it later. So a wrapper gives way only to one of the same kind on the new definition, and
    a function that has lost a decorator is not renewed.

    Attributes:
        replaced: The old function, with the wrappers that gave way.
        kept_wrapper: Whether a decorator's wrapper was copied.
    """

    def __init__(self, found: Redefinition) -> None:
        self._old, self._new, self._named = found.old, found.new, found.named
        self._decorators = wrapper_kinds(found.named, found.new)
        self._lost_decorator = found.lost_decorator
        self._copies: dict[int, Any] = {}
        self.replaced: Any = found.old
        self.kept_wrapper = False

    def apply(self, action: Any) -> Any:
        """Return the copy, or raise `_CannotRewrap`."""
        if _is_langgraphs_runnable(action):
            from lgkit._bridge.renewing import function_in, with_function

            # This runnable is no wrapper of the user's, and must suit the new function.
            if (function := function_in(action)) is not None:
                return with_function(action, self.apply(function))
        if self._lost_decorator:
            raise _CannotRewrap("it is inside a decorator that the new one does not have")
        renewed = self._renew(action)
        most = wrapper_kinds(action, self._old) | self._decorators
        if not wrapper_kinds(renewed, self._new) <= most:
            raise _CannotRewrap("its new decorators do not line up with the wrappers that it had")
        return renewed

    def _renew(self, item: Any) -> Any:
        if id(item) not in self._copies:
            if not holds(item, self._old):
                return item
            self._copies[id(item)] = self._named if self._gives_way(item) else self._copy(item)
        return self._copies[id(item)]

    def _gives_way(self, item: Any) -> bool:
        """Tell whether the new definition has every kind of wrapper that `item` has."""
        kinds = wrapper_kinds(item, self._old)
        # The arguments of a `partial` belong to the node, not to the definition.
        is_definition = (callable(item) or has_invoke(item)) and not isinstance(item, partial)
        if not (is_definition and kinds <= self._decorators):
            return False
        if has_invoke(item) != has_invoke(self._named):
            raise _CannotRewrap(f"the new one is a {type(self._named).__name__}, not a function")
        if is_tool(item) and item.name != self._named.name:
            raise _CannotRewrap(f"the tool {item.name!r} is now called {self._named.name!r}")
        self.replaced = item
        return True

    def _copy(self, item: Any) -> Any:
        if isinstance(item, partial):
            keywords = {name: self._renew(value) for name, value in item.keywords.items()}
            return partial(self._renew(item.func), *map(self._renew, item.args), **keywords)
        if type(item) is tuple:
            return tuple(map(self._renew, item))
        if is_a(item, "lgkit._engine.actions", "Action"):
            return type(item)(self._renew(item.source))
        if is_a(item, "lgkit.prebuilt.tool_node", "ToolNode"):
            node = self._copy_fields(item, skip=("tools_by_name", "_injections"))
            node._injections = {}
            node._add([self._renew(tool) for tool in item.tools_by_name.values()])
            return node
        if is_a(item, "langgraph.prebuilt.tool_node", "ToolNode"):
            from lgkit._bridge.renewing import with_tools

            return with_tools(item, self._renew)
        if is_tool(item) and self._old in (vars(item).get("func"), vars(item).get("coroutine")):
            return self._copy_tool(item)
        # The wrappers below chose how to call the function when they were made.
        if (self._old.__code__.co_flags ^ self._new.__code__.co_flags) & _WAYS_TO_CALL:
            raise _CannotRewrap("only one of the two is async or a generator, and it is wrapped")
        if isinstance(item, FunctionType):
            return self._copy_function(item)
        if isinstance(item, _CACHED):
            self.kept_wrapper = True
            return lru_cache(**item.cache_parameters())(self._renew(item.__wrapped__))
        if _is_langgraphs_runnable(item):
            from lgkit._bridge.renewing import with_forms

            return with_forms(item, self._renew)
        if isinstance(item, MethodType) and not holds(item.__self__, self._old):
            return MethodType(self._renew(item.__func__), item.__self__)
        if _has_no_state(item):
            return self._copy_fields(item)
        kind = type(item.__self__ if inspect.ismethod(item) else item).__name__
        raise _CannotRewrap(f"it is held by an object of type {kind}, which is not safe to copy")

    def _copy_tool(self, tool: Any) -> Any:
        link = "func" if tool.func is self._old else "coroutine"
        other = getattr(tool, "coroutine" if link == "func" else "func")
        function = self._renew(self._old)
        if other is None:
            link = "coroutine" if inspect.iscoroutinefunction(function) else "func"
            return tool.model_copy(update={"func": None, "coroutine": None, link: function})
        return tool.model_copy(update={link: function})

    def _copy_fields(self, item: Any, skip: tuple[str, ...] = ()) -> Any:
        twin = self._copies[id(item)] = copy.copy(item)
        for name, value in vars(item).items():
            if name in skip or not holds(value, self._old):
                continue
            if type(value) is list:
                vars(twin)[name] = [self._renew(each) for each in value]
            elif type(value) is dict:
                vars(twin)[name] = {key: self._renew(each) for key, each in value.items()}
            else:
                vars(twin)[name] = self._renew(value)
        return twin

    def _copy_function(self, wrapper: FunctionType) -> FunctionType:
        self._require_plain_wrapper(wrapper)
        self.kept_wrapper = True
        # The other variables stay shared, so that a counter or a lock is still the same one.
        originals = wrapper.__closure__ or ()
        cells = tuple(CellType() if self._cell_holds_old(cell) else cell for cell in originals)
        twin = FunctionType(wrapper.__code__, wrapper.__globals__, closure=cells)
        # It is noted before its cells are filled, since a wrapper may refer to itself.
        self._copies[id(wrapper)] = twin
        for cell, original in zip(cells, originals, strict=True):
            if cell is not original:
                cell.cell_contents = self._renew(original.cell_contents)
        twin.__defaults__ = wrapper.__defaults__ and tuple(map(self._renew, wrapper.__defaults__))
        if keywords := wrapper.__kwdefaults__:
            twin.__kwdefaults__ = {name: self._renew(value) for name, value in keywords.items()}
        vars(twin).update(vars(wrapper))
        if "__wrapped__" in vars(wrapper):
            vars(twin)["__wrapped__"] = self._renew(vars(wrapper)["__wrapped__"])
        for name in WRAPPER_ASSIGNMENTS:
            setattr(twin, name, getattr(wrapper, name))
        inherit_fingerprint(twin, wrapper)
        return twin

    def _cell_holds_old(self, cell: CellType) -> bool:
        with suppress(ValueError):
            return holds(cell.cell_contents, self._old)
        return False

    def _require_plain_wrapper(self, wrapper: FunctionType) -> None:
        """Refuse a wrapper whose copy would go on using the old function, or facts about it."""
        if _may_remember_results(wrapper):
            raise _CannotRewrap("its wrapper may answer with results that the old one gave")
        if not any(
            part is self._named if link == "global" else holds(part, self._old)
            for link, part in parts_of(wrapper)
            if link != "wrapped" and part is not wrapper
        ):
            raise _CannotRewrap("its wrapper keeps it out of reach")
        parameters = [list(inspect.signature(f).parameters) for f in (self._old, self._new)]
        if "__signature__" in vars(wrapper) and parameters[0] != parameters[1]:
            raise _CannotRewrap("its wrapper was made for the old parameters")


def _is_langgraphs_runnable(item: Any) -> bool:
    kind = type(item)
    return kind.__name__ == "RunnableCallable" and kind.__module__.startswith("langgraph.")


def _has_no_state(item: Any) -> bool:
    """Tell whether an object only holds other code, so that a copy behaves as it does."""
    homes = ("langchain_core.runnables.", "langchain_core.tools.", "lgkit._engine.parallel")
    return type(item).__module__.startswith(homes)


def _may_remember_results(wrapper: FunctionType) -> bool:
    """Tell whether a wrapper looks like a cache: it fills a dict, or returns what it has kept."""
    if wrapper.__globals__.get("__name__") == "langsmith.run_helpers":
        return False  # LangChain puts this tracer around each middleware.
    code = wrapper.__code__
    steps = list(dis.get_instructions(code))
    stores = "setdefault" in code.co_names or any(s.opname == "STORE_SUBSCR" for s in steps)
    if stores and any(isinstance(value, MutableMapping) for value in captured(wrapper)):
        return True
    kept = {s.argval for s in steps if s.opname == "STORE_DEREF" and s.argval in code.co_freevars}
    return any(
        one.opname == "LOAD_DEREF" and one.argval in kept and then.opname == "RETURN_VALUE"
        for one, then in pairwise(steps)
    )

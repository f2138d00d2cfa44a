"""A function that is called as a task, prepared once so that `perform` can take it for a node.

The node's input is the call's `(args, kwargs)`.
"""

import inspect
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, TypeAlias

from lgkit._engine.actions import Action
from lgkit._engine.functional.entrypoint import OneValue
from lgkit._engine.program import Node, NodeSpec, Program, Schemas
from lgkit._engine.task import current_scope
from lgkit._policies import CachePolicy, default_cache_key

Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]

_SCHEMAS = Schemas(OneValue(), OneValue(), OneValue())
_FILLED_IN = frozenset({"config", "store", "writer", "runtime", "previous"})


class Function:
    """What `task` was given. `spec.action` is the user's function."""

    def __init__(self, spec: NodeSpec) -> None:
        self.name = spec.name
        self._function = function = spec.action
        try:
            self._signature: inspect.Signature | None = inspect.signature(function)
        except (TypeError, ValueError):  # Some built-ins have none.
            self._signature = None
        parameters = self._signature.parameters if self._signature else {}
        self._fillable = [each for each in parameters.values() if each.name in _FILLED_IN]
        self.is_async = _is_async(function)
        action = self._await if self.is_async else self._call
        self._node = Node(spec._replace(action=action, input_schema=object), _SCHEMAS)
        self._node.spec = spec._replace(cache_policy=_by_arguments(spec.cache_policy))
        self._node.action.is_simple = False  # Only its driver knows whether it may block.

    def node_in(self, program: Program) -> Node:
        """Return its node. As in LangGraph, an entrypoint's policies are its tasks' defaults."""
        outer = program.entrypoint and program.entrypoint.spec
        if not (outer and (outer.retry_policies or outer.cache_policy)):
            return self._node
        node, own = copy(self._node), self._node.spec
        node.spec = own._replace(
            retry_policies=own.retry_policies or outer.retry_policies,
            cache_policy=own.cache_policy or _by_arguments(outer.cache_policy),
        )
        return node

    def by_name(self, arguments: Arguments) -> Mapping[str, Any]:
        """Return a call's arguments by the names of the parameters, as far as they fit."""
        args, kwargs = arguments
        try:
            if self._signature:
                return self._signature.bind_partial(*args, **kwargs).arguments
        except TypeError:  # The call itself will say what is wrong.
            pass
        return {"args": args, **kwargs}

    def _call(self, arguments: Arguments) -> Any:
        args, kwargs = arguments
        return self._function(*args, **kwargs, **self._filled_in(arguments))

    async def _await(self, arguments: Arguments) -> Any:
        return await self._call(arguments)

    def _filled_in(self, arguments: Arguments) -> dict[str, Any]:
        """Return what a node would get for parameters such as `config`, if the call lacks them."""
        if not self._fillable:
            return {}
        given, scope = self.by_name(arguments), current_scope()
        assert scope
        missing = [each for each in self._fillable if each.name not in given]
        names = [*Action(_taking(self.name, missing)).injected]
        names += [each.name for each in missing if each.name == "previous"]
        return {name: scope.task.argument(name) for name in names}


def _is_async(function: Any) -> bool:
    while hasattr(function, "func") and hasattr(function, "keywords"):  # A `partial`.
        function = function.func
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _taking(name: str, parameters: list[inspect.Parameter]) -> Callable[..., None]:
    """Return a stand-in for a node that has these parameters after its state."""

    def node() -> None: ...

    state = inspect.Parameter("state", inspect.Parameter.POSITIONAL_ONLY)
    vars(node)["__signature__"] = inspect.Signature([state, *parameters])
    node.__name__ = name
    return node


def _by_arguments(policy: CachePolicy | None) -> CachePolicy | None:
    """Return the policy with a `key_func` of the user's taking what the task's function takes."""
    if policy is None or policy.key_func is default_cache_key:
        return policy
    key_func: Callable[..., Any] = policy.key_func
    return replace(policy, key_func=lambda arguments: key_func(*arguments[0], **arguments[1]))

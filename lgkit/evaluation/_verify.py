"""`verify`: check that a graph still does what a saved run did, without calling a model or tool."""

import re
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from lgkit._text import listed, preview, suggest
from lgkit.debugger import Debugger, Why
from lgkit.debugger._backends.given import Given
from lgkit.debugger._backends.opening import Empty, compiled
from lgkit.debugger._capture.stand_ins import is_partial
from lgkit.debugger._changes.paths import format_path
from lgkit.debugger._cursor import tip_of
from lgkit.debugger._session import Session
from lgkit.debugger._tree import Branch, TreeNode
from lgkit.evaluation._verify_replay import Replay, works_on
from lgkit.evaluation._verify_script import calls_in
from lgkit.widgets import NotebookDebugger

_AGAIN = "Run it in lgkit.debug(graph, input), and save that."


class Departure(AssertionError):
    """What `verify` raises where today's graph first does something else than the saved run.

    Attributes:
        branch: The name of the saved run's branch.
        why: The `node`, the `cause` and a `diff`, as `Debugger.why` gives them.
    """

    def __init__(self, branch: str, why: Why, today: NotebookDebugger | None) -> None:
        where = repr(why).partition(" part ")[2]
        super().__init__(f"Branch {branch!r} departs ({why.cause}) {where}")
        self.branch, self.why, self._today = branch, why, today

    def debug(self) -> NotebookDebugger:
        """Return a debugger on today's run, where it departed. Its steps make real calls."""
        if self._today is None:
            raise RuntimeError("Today's graph did not take the first input, so it has no run.")
        return self._today

    def __reduce__(self) -> tuple[Any, ...]:
        return AssertionError, self.args  # A debugger cannot go to another process.


def verify(
    saved: Any,
    graph: Any,
    *,
    branch: str | None = None,
    ignore: Iterable[str | re.Pattern[str]] = (),
    context: Any = None,
    config: Mapping[str, Any] | None = None,
) -> None:
    """Run today's nodes on all that a saved run was given, and raise if they do anything else.

    Models, tools and the store are not called, but answered from the record. A tool that ran an
    agent is entered, so that agent is checked too. At the first departure it raises an
    `AssertionError`, whose `why` has the node, the cause and a diff, and whose `debug()` opens
    today's run there. A run with nothing to check raises a `ValueError`.

    Args:
        saved: A file that `Debugger.save` wrote, or a debugger. Neither is changed.
        graph: Today's graph, of the runtime that made the run. Its checkpointer is not used.
        branch: The one branch to check. By default, all.
        ignore: Regular expressions for text that may differ, such as a clock in a prompt.
        context: The context, in place of the saved one.
        config: The config, on top of the saved one.
    """
    __tracebackhide__ = True  # pytest then shows the test's own line, and none of lgkit's.
    patterns, graph = _patterns(ignore), compiled(graph)
    with warnings.catch_warnings():
        # A key is not needed. If what is missing matters, the departure says so.
        warnings.filterwarnings("ignore", "This history was run with")
        source = saved
        if not isinstance(saved, Debugger):
            source = _loaded(saved, graph, config, context)
    recorded = source._session
    branches = _branches(recorded, branch)
    given = Given(config or {}, context).on_top_of(recorded.given)
    for root in dict.fromkeys(each.line[0] for each in branches):
        today = _empty_debugger(graph, given, recorded.reader.thread_id)
        replay = Replay(recorded, today, patterns)
        for each in (each for each in branches if each.line[0] is root):
            if found := replay.follow(each):
                has_run = bool(today._session.root.tree.entries)
                why = Why(found, ("recorded", "today"))
                error = Departure(each.name, why, today if has_run else None)
                if missing := _missing(recorded, given, each):
                    error.add_note(missing)
                raise error
        today._session.close()


def _loaded(saved: Any, graph: Any, config: Any, context: Any) -> Debugger:
    try:
        return Debugger.load(saved, graph, config=config, context=context, reload=False)
    except ValueError as error:
        several, found, _ = str(error).partition("Name the one to use with thread_id=")
        if not found:
            raise
    raise ValueError(f"{several}Verify one: verify(lgkit.load(path, graph, thread_id=...), graph).")


def _patterns(ignore: Any) -> list[re.Pattern[str]]:
    patterns = []
    for each in [ignore] if isinstance(ignore, str | re.Pattern) else ignore or ():
        if not isinstance(getattr(each, "pattern", each), str):
            raise TypeError(f"ignore lists regular expressions, not {preview(each)}.")
        try:
            patterns.append(re.compile(each))
        except re.error as error:
            raise ValueError(
                f"{each!r} in ignore is not a regular expression: {error}. "
                "For plain text, use re.escape(text)."
            ) from None
    return patterns


def _branches(recorded: Session, name: Any) -> list[Branch]:
    """Return the branches to check, or raise unless all that they did was recorded."""
    known = recorded.root.tree.branches
    wanted = name.strip() if isinstance(name, str) else name
    if name is not None and not (isinstance(name, str) and wanted in known):
        raise ValueError(f"The saved run has no branch {name!r}. {suggest(name, known)}")
    branches = list(known.values()) if name is None else [known[wanted]]
    works = {work: branch for branch in reversed(branches) for work in works_on(branch)}
    if not any(work.base for work in works):
        raise ValueError(
            f"No step was taken on {listed(each.name for each in branches)}, so there is nothing "
            "to verify. Call run() before save()."
        )
    for work, branch in works.items():
        entry = work if isinstance(work, TreeNode) else None
        where = f"{f'#{entry.number}' if entry else 'the last step'} of branch {branch.name!r}"
        spans = [row.span for row in calls_in(work.log)[0]]
        is_unseen = entry.seconds is None if entry else not work.code
        if (work.base and is_unseen) or any(span.start is None for span in spans):
            raise ValueError(
                f"The calls of {where} were not recorded, since it ran without the debugger or "
                f"with an older lgkit. So it cannot be verified. {_AGAIN}"
            )
        if entry and not entry.previous and entry.kind != "input":
            raise ValueError(f"Branch {branch.name!r} does not begin with an input. {_AGAIN}")
        for span in spans:
            if span.kind == "model" and isinstance(span.input, str):
                raise ValueError(
                    f"At {where}, {span.name!r} is a text model. Only a chat model can be answered "
                    "from a record."
                )
            if is_partial(span.result):
                raise ValueError(
                    f"At {where}, the result of {span.name!r} has a value that the file could not "
                    "keep. Have it return plain data, or verify the debugger itself."
                )
    return branches


def _empty_debugger(graph: Any, given: Given, thread_id: str) -> NotebookDebugger:
    """Its thread is in memory, and has the recorded id, which a node may read."""
    config = {key: value for key, value in given.config.items() if key != "checkpoint_id"}
    entries = {k: v for k, v in config.get("configurable", {}).items() if k != "checkpoint_id"}
    config["configurable"] = entries | {"thread_id": thread_id}
    apart = graph.copy({"checkpointer": None, "cache": None})
    return NotebookDebugger(Empty(apart), None, config, context=given.context, reload=False)


def _missing(recorded: Session, given: Given, branch: Branch) -> str:
    variant = recorded.variant(recorded.root, tip_of(branch))
    lost = [".".join(field) for field in variant.changes if field not in variant.known]
    if names := [*map(format_path, given.missing), *lost]:
        return (
            f"The saved run had {listed(names)}, which a file does not keep. If a node needs that, "
            "give it to verify in context= or config=."
        )
    return ""

"""Work out the calls of a step that ran without the debugger, from what the saver has of it.

A subgraph's checkpoints show an agent, a new reply among a task's writes shows a model's call, and
a new `ToolMessage` shows a tool's. A call that left none of these is not seen. Such a span is
marked `rebuilt`, and has no times. Its id comes from its place, so it is the same at every load.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from typing import Any, NamedTuple

from lgkit._introspect import is_message
from lgkit.debugger._backends.stored import Child, ThreadReader, checkpoints_of, extend_tree
from lgkit.debugger._capture.pool import MessagePool
from lgkit.debugger._changes.paths import WHOLE
from lgkit.debugger._log import Address, Log
from lgkit.debugger._span import Kind, Span, Status, usage_of
from lgkit.debugger._tree import Attempt, TaskRef, Tree, TreeNode

_Records = list[tuple[Address, Span]]
_MIDDLEWARE = re.compile(r"\.(before|after)_(agent|model)$")
"""Such a node answers for a tool that has not run, as when a call is rejected."""
_EDITED = re.compile(r"Executed instead: (\S+) with arguments (.*)", re.DOTALL)


def needs_rebuilding(step: TreeNode | Attempt) -> bool:
    """Tell whether a step of the root graph has no record of its calls, or only a flat one."""
    log = step.log
    if step.base is None or any(s.start is not None or s.is_rebuilt for _, s in log.spans[:]):
        return False
    return not step.seconds or bool(log.spans or log.inner_code)


def rebuilt(reader: ThreadReader, step: TreeNode | Attempt) -> _Records:
    """Return the spans of a step of the root graph, with those that its log has among them."""
    found = _Rebuilder(reader).step(
        _Place("", (), None), step.base or "", isinstance(step, TreeNode)
    )
    return _nested(step.log, found) if step.seconds else found


class _Place(NamedTuple):
    """One call of a graph: its namespace, the task that made it, and its span's id."""

    namespace: str
    address: Address
    agent: str | None


class _Rebuilder:
    def __init__(self, reader: ThreadReader) -> None:
        self._reader, self._pool = reader, MessagePool()

    def step(self, place: _Place, base: str, is_finished: bool) -> _Records:
        """Return the spans of the tasks that ran from a checkpoint."""
        reader, namespace = self._reader, place.namespace
        info, calls = reader.checkpoint(namespace, base), reader.children(namespace, base)
        written = {
            task_id: [(key, m) for key, value in writes for m in _messages(value) if _is_result(m)]
            for task_id, writes in reader.writes_by_id(namespace, base).items()
        }
        stopped: dict[TaskRef, str | None] = {}
        if not is_finished:
            stopped = {info.tasks[each.position]: None for each in info.questions} | dict(
                info.errors
            )
        if not (calls or stopped or any(written.values())):
            return []
        values = reader.shared_values(namespace, base)
        lists = _lists_in(values)
        chat = [message for messages in lists.values() for message in messages]
        old, asked = set(map(_identity, chat)), _tool_calls(chat)
        answered = old | {_identity(m) for each in written.values() for _, m in each}
        open_calls = _shared_out([c for c in _last_calls(chat) if c["id"] not in answered], stopped)
        callers = self._callers(namespace, base, info.tasks, calls)
        records: _Records = []
        for task in info.tasks:
            at = (*place.address, (task.node, task.id))
            agents = [self._agent(call, at) for call in calls if callers[call] == task]
            inner = [span.result for each in agents for _, span in each if is_message(span.result)]
            seen = set(map(_identity, inner))
            own: list[Span] = []
            for key, message in written.get(task.id, ()):
                if (identity := _identity(message)) in old or identity in seen:
                    continue
                if message.type == "ai":
                    asked |= _tool_calls([message])
                    own.append(_model(at, len(own), lists.get(key, []), message))
                elif not _MIDDLEWARE.search(task.node):
                    call = _as_edited(message, values) or asked.get(message.tool_call_id, {})
                    own.append(_answered_tool(at, call, message))
            waiting = open_calls.get(task, [])
            own += [_stopped_tool(at, call, stopped[task], len(waiting)) for call in waiting]
            records += [(at, replace(span, parent=place.agent)) for span in own]
            tools = [span for span in own if span.kind == "tool"]
            for (_, agent), *below in agents:
                caller = _caller_among(tools, agent)
                name = agent.name or (caller.name if caller else task.node)
                parent = caller.id if caller else place.agent
                records += [(at, replace(agent, name=name, parent=parent)), *below]
        return records

    def _callers(
        self, namespace: str, base: str, tasks: Sequence[TaskRef], calls: Sequence[Child]
    ) -> dict[Child, TaskRef | None]:
        """Return the task that made each call. A subgraph that remembers names only the node."""
        ids = self._reader.ids_in_namespaces(namespace, base) if calls else {}
        by_id = {ids.get(task.id, task.id): task for task in tasks}
        by_node = {task.node: task for task in tasks}
        found = {}
        for call in calls:
            first = call.namespace.removeprefix(namespace).lstrip("|").partition("|")[0]
            node, _, task_id = first.partition(":")
            found[call] = by_id.get(task_id) or by_node.get(node) or by_node.get(call.node)
        return found

    def _agent(self, call: Child, at: Address) -> _Records:
        """Return the span of a subgraph's call, and then those within it."""
        reader, namespace = self._reader, call.namespace
        branch = extend_tree(Tree(), checkpoints_of(reader, call), root=False)
        span = _span("agent", "", None, (), call, namespace=namespace)
        if branch is None:
            return [(at, replace(span, status="interrupted"))]

        def state(entry: TreeNode) -> Any:
            values, held = reader.shared_values(namespace, entry.id), self._pool.held
            if not isinstance(values, dict):
                return held(values, whole=False)
            return {k: v if _messages(v) else held(v, whole=False) for k, v in values.items()}

        place, input = _Place(namespace, at, span.id), state(branch.line[0])
        below = [each for e in branch.line if e.base for each in self.step(place, e.base, True)]
        status: Status = "interrupted" if branch.tip.next else "done"
        result = state(branch.tip) if status == "done" else None
        if attempt := branch.attempt:
            below += self.step(place, attempt.base, False)
            status, result = ("failed", attempt.headline) if attempt.failed else (status, result)
        # An agent that has a name signs its replies.
        replies = (s.result for _, s in below if s.kind == "model" and s.parent == span.id)
        name = next((reply.name for reply in replies if reply.name), "")
        return [(at, replace(span, name=name, input=input, result=result, status=status)), *below]


def _span(kind: Kind, name: str, input: Any, at: Address, which: object, **details: Any) -> Span:
    id = blake2b(repr((kind, at, which)).encode(), digest_size=5).hexdigest()
    return Span(kind, name, input, id=id, status="done", details={"rebuilt": True, **details})


def _model(at: Address, number: int, prompt: list[Any], reply: Any) -> Span:
    told = reply.response_metadata
    name = str(told.get("model_name") or told.get("model") or "model")
    span = _span("model", name, prompt, at, number, provider=told.get("model_provider"))
    return replace(span, result=reply, usage=usage_of(reply))


def _answered_tool(at: Address, call: dict[str, Any], result: Any) -> Span:
    name, id = call.get("name") or result.name or "tool", result.tool_call_id
    span = _span("tool", name, call.get("args", {}), at, id, call_id=id)
    return replace(span, result=result, status="failed" if result.status == "error" else "done")


def _as_edited(result: Any, state: Any) -> Any:
    """Return the call that ran, if a reviewer edited it. The model's message has the old one."""
    edits = state.get("hitl_edited_tool_calls") if isinstance(state, dict) else None
    if edits and result.tool_call_id in edits:
        return edits[result.tool_call_id]
    if told := _EDITED.search(result.text):
        with suppress(ValueError):
            return {"name": told[1], "args": json.JSONDecoder().raw_decode(told[2])[0]}
    return None


def _stopped_tool(at: Address, call: dict[str, Any], error: str | None, among: int) -> Span:
    span = _span("tool", call["name"], call["args"], at, call["id"], call_id=call["id"])
    if error is None:
        return replace(span, status="interrupted")
    doubt = f"This or another of the task's {among} calls failed: " if among > 1 else ""
    return replace(span, status="failed", result=doubt + " ".join(error.split()))


def _shared_out(
    calls: list[dict[str, Any]], stopped: dict[TaskRef, str | None]
) -> dict[TaskRef, list[dict[str, Any]]]:
    """Give the unanswered calls to the tool nodes that stopped: all to one, or one to each."""
    tasks = [t for t in stopped if "tool" in t.node.lower() and not _MIDDLEWARE.search(t.node)]
    if len(tasks) == len(calls):
        return {task: [call] for task, call in zip(tasks, calls, strict=True)}
    return {tasks[0]: calls} if len(tasks) == 1 else {}


def _caller_among(tools: list[Span], agent: Span) -> Span | None:
    """Return the tool that ran an agent: the only one, or the one that passed its text on."""
    given, gave = (
        [m.text for messages in _lists_in(state).values() for m in messages][-1:]
        for state in (agent.input, agent.result)
    )
    asking = [t for t in tools if any(type(v) is str and [v] == given for v in t.input.values())]
    answering = [tool for tool in asking or tools if [tool.output] == gave]
    return next((each[0] for each in (tools, asking, answering) if len(each) == 1), None)


def _messages(value: Any) -> list[Any]:
    value = getattr(value, "value", value) if type(value).__name__ == "Overwrite" else value
    if type(value) in (list, tuple):
        if not (value and is_message(value[-1])):
            return []
        samples = dict(zip(map(type, value), value, strict=True)).values()
        return list(value if all(map(is_message, samples)) else filter(is_message, value))
    return [value] if is_message(value) else []


def _lists_in(state: Any) -> dict[str, list[Any]]:
    named = state if isinstance(state, dict) else {WHOLE: state}
    return {key: found for key, value in named.items() if (found := _messages(value))}


def _is_result(message: Any) -> bool:
    """Tell a tool's result or a model's reply from a message that a node made up."""
    if message.type != "ai":
        return bool(message.type == "tool")
    has_a_run = (message.id or "").startswith(("lc_run-", "run-"))
    told = message.response_metadata
    return bool(has_a_run or message.usage_metadata or "model_name" in told or "model" in told)


def _identity(message: Any) -> object:
    return message.tool_call_id if message.type == "tool" else message.id or id(message)


def _tool_calls(chat: Sequence[Any]) -> dict[str, dict[str, Any]]:
    return {call["id"]: call for m in chat if m.type == "ai" for call in m.tool_calls}


def _last_calls(chat: Sequence[Any]) -> list[dict[str, Any]]:
    return next((message.tool_calls for message in reversed(chat) if message.type == "ai"), [])


def _nested(log: Log, found: _Records) -> _Records:
    """Return the flat calls of the first release, in their order, within the rebuilt agents.

    On LangGraph's graphs that release knew a task by the id that is in its subgraphs' namespaces.
    """
    agents = [(at, span) for at, span in found if span.kind == "agent"]
    unmatched: dict[object, _Records] = {}
    for at, span in found:
        unmatched.setdefault(_likeness(span), []).append((at, span))
    records, ids = [], {}
    for at, span in log.spans:
        around = [agent.id for there, agent in agents if _has_called(at[:-1], there, agent)]
        alike = unmatched.get(_likeness(span), [])
        alike.sort(key=lambda record: (record[0] != at, record[1].parent not in around))
        is_error = _is_an_error(span)
        parent = around[0] if len(around) == 1 else None
        if alike and len(alike[0][0]) == len(at):
            there, twin = alike.pop(0)
            at, parent, is_error = (at[0], *there[1:]), twin.parent, twin.status == "failed"
            ids[twin.id] = span.id
        records.append((at, replace(span, parent=parent, status="failed" if is_error else "done")))
    tools = [(at, span) for at, span in log.spans if span.kind == "tool"]
    for there, span in found:
        if span.kind == "agent":
            callers = [tool.id for at, tool in tools if _has_called(at, there, span)]
            parent = callers[0] if len(callers) == 1 else ids.get(span.parent or "", span.parent)
            # Without the graph, such a file may not show that a subgraph has failed.
            last = [call for _, call in records if call.parent == span.id][-1:]
            if last and last[0].status == "failed" and span.status == "interrupted":
                span = replace(span, status="failed", result=last[0].output)
            records.append((there, replace(span, parent=parent)))
        elif span.status == "interrupted" and span.id not in ids:
            records.append((there, span))
    return records


def _is_an_error(call: Span) -> bool:
    """That release kept an error's text in place of the result, and no status."""
    if not isinstance(call.result, str):
        return False
    if call.kind == "model":
        return isinstance(call.input, list)
    return bool(re.match(r"\w*(Error|Exception)(:|$)", call.result))


def _likeness(span: Span) -> object:
    """Return what a recorded call has in common with its rebuilt twin."""
    if span.kind == "tool":
        return span.key
    return span.result.id if is_message(span.result) else span.id


def _has_called(task: Address, agent_at: Address, agent: Span) -> bool:
    if len(task) != len(agent_at):
        return False
    return task == agent_at or task[-1][1] in agent.details["namespace"].rpartition(":")[2]

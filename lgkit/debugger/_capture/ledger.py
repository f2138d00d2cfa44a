"""Decide which recorded reply a repeated request gets.

The replies to one request are numbered, and each has a *slot*, `<request>/<number>`. A task that
gets a reply, from the model or from the record, has a *claim* on its slot.

What always holds:

- A branch gets each reply once. So its n-th equal request gets the n-th reply, and a request for
  which none is left goes to the model.
- A task that runs again, after a failure or a question, gets the replies that it had.
- Tasks that ran side by side get their own replies back, whichever of them asks first.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count, takewhile
from types import MappingProxyType
from typing import Any, NamedTuple

from lgkit.debugger._tree import Branch, TaskRef, Tree, TreeNode


class Asker(NamedTuple):
    """A task that makes a request.

    Attributes:
        tasks: Its id, after those of the tasks that called its graph.
        seat: Tells it from the other tasks of its step. Unlike the ids, it is the same on a fork.
    """

    tasks: tuple[str, ...]
    seat: str


class Claim(NamedTuple):
    """A reply that a task got.

    Attributes:
        slot: The reply.
        asker: The task.
        step: The same for all the tasks of one step.
        branch: Once the step has asked a question, the key of its branch. A branch that gives
            another answer may carry on the same tasks, and shares only what they had before.
    """

    slot: str
    asker: Asker
    step: str
    branch: str


class Standing(NamedTuple):
    """Where requests are being made, which tells what claims their branch has.

    Attributes:
        on_branch: By the id of each task of the root graph so far, the key of its branch.
        off_branch: The ids of the tasks on other branches of a subgraph that has been entered.
        step: What to put in new claims, as `Claim` describes.
        branch: Likewise.
    """

    on_branch: Mapping[str, str] = MappingProxyType({})
    off_branch: frozenset[str] = frozenset()
    step: str = ""
    branch: str = ""

    def has(self, claim: Claim) -> bool:
        tasks = claim.asker.tasks
        return (
            tasks[0] in self.on_branch
            and claim.branch in ("", self.on_branch[tasks[0]])
            and self.off_branch.isdisjoint(tasks)
        )


def standing_after(entry: TreeNode | None) -> Standing:
    """Return the standing of a router that is asked after an entry of the root graph."""
    line = entry.lineage() if entry else ()
    return Standing({task: each.lane.key for each in line for task in _ids_in(each)})


def standing_in_step(
    branch: Branch, due: Sequence[TaskRef], inside: Iterable[tuple[Tree, Branch]]
) -> Standing:
    """Return the standing of the step at the tip of a branch of the root graph.

    Args:
        branch: The branch.
        due: The step's tasks.
        inside: The tree and the current branch of each subgraph that has been entered.
    """
    off_branch: set[str] = set()
    for tree, current in inside:
        everywhere = {task for other in tree.branches.values() for task in _ids_on(other)}
        off_branch |= everywhere - set(_ids_on(current))
    return Standing(
        {**standing_after(branch.tip).on_branch, **{task.id: branch.key for task in due}},
        frozenset(off_branch),
        due[0].id if due else "",
        branch.key if branch.attempt and branch.attempt.first_questions else "",
    )


def _ids_in(entry: TreeNode) -> Iterator[str]:
    yield from (task.id for task in entry.tasks)
    if entry.kind == "input":
        # The routers that an input asks belong to no task.
        yield from (address[0][1] for address, _ in entry.log.spans)


def _ids_on(branch: Branch) -> Iterator[str]:
    yield from (task for entry in branch.line for task in _ids_in(entry))
    yield from (task.id for task in (branch.attempt.tasks if branch.attempt else ()))


class Replies:
    """The replies of all branches, and who got them.

    Attributes:
        slots: The messages of each reply. A file of the first release has one reply to a request,
            under the request's key alone.
        claims: In the order in which they were made. It only grows.
        standing: That of the step or the routers that run next.
    """

    def __init__(self) -> None:
        self.slots: dict[str, list[Any]] = {}
        self.claims: list[Claim] = []
        self.standing = Standing()
        self.lock = threading.Lock()
        self._claims_stored = 0
        self._slots_stored: set[str] = set()

    def count_from(self, standing: Standing) -> None:
        self.standing = standing

    def news(self, encode: Callable[[list[Any]], Any]) -> dict[str, Any] | None:
        """Return as plain data what has not been stored yet, or None. It then counts as stored."""
        with self.lock:
            claims, self._claims_stored = self.claims[self._claims_stored :], len(self.claims)
        slots = {claim.slot for claim in claims} - self._slots_stored
        self._slots_stored |= slots
        replies = {slot: encode(self.slots[slot]) for slot in sorted(slots)}
        rows = [[slot, list(tasks), seat, *rest] for slot, (tasks, seat), *rest in claims]
        return {"replies": replies, "claims": rows} if rows else None

    def restore(self, note: dict[str, Any], decode: Callable[[Any], list[Any]]) -> None:
        """Take back what `news` returned, or the note of a step from the first release."""
        for slot, stored in note.get("replies", {}).items():
            self.slots[slot] = decode(stored)
            self._slots_stored.add(slot)
        for slot, tasks, seat, *rest in note.get("claims", ()):
            self.claims.append(Claim(slot, Asker(tuple(tasks), seat), *rest))
        self._claims_stored = len(self.claims)

    def slots_of(self, request: str) -> list[str]:
        return list(takewhile(self.slots.__contains__, (f"{request}/{n}" for n in count())))


class Ledger:
    """Hands out the replies for one try at a step."""

    def __init__(self, replies: Replies) -> None:
        self._replies, self._standing = replies, replies.standing
        claims = list(filter(self._standing.has, replies.claims[:]))
        self._taken = {claim.slot for claim in claims}
        self._had: dict[tuple[tuple[str, ...], str], list[str]] = {}
        """By task and request, the slots of earlier tries that this one has not yet asked for."""
        for slot, asker, *_ in claims:
            self._had.setdefault((asker.tasks, slot.partition("/")[0]), []).append(slot)
        self._first = {claim.slot: claim for claim in reversed(replies.claims[:])}

    def take(self, request: str, old_key: str, asker: Asker) -> list[Any] | None:
        """Return the reply that is next for this request, or None if the model must be asked.

        `old_key` is the key under which the first release stored the request.
        """
        replies = self._replies
        with replies.lock:
            if had := self._had.get((asker.tasks, request)):
                return replies.slots.get(had.pop(0))
            slots = replies.slots_of(request)
            if not slots and old_key in replies.slots and old_key not in self._first:
                # That key names no server, so the reply goes to the first server that is asked.
                slots = [f"{request}/0"]
                replies.slots[slots[0]] = replies.slots[old_key]
                self._claim(old_key, asker)
            if not (free := [slot for slot in slots if slot not in self._taken]):
                return None
            slot = self._own_among(free, asker)
            self._claim(slot, asker)
            return replies.slots[slot]

    def add(self, request: str, asker: Asker, messages: list[Any]) -> None:
        """Record a reply that the model has just given."""
        with self._replies.lock:
            slot = f"{request}/{len(self._replies.slots_of(request))}"
            self._replies.slots[slot] = messages
            self._claim(slot, asker)

    def _own_among(self, free: list[str], asker: Asker) -> str:
        """Return the first free slot, unless the step that filled it filled one for this seat."""
        if first := self._first.get(free[0]):
            for claim in filter(None, map(self._first.get, free)):
                if (claim.step, claim.asker.seat) == (first.step, asker.seat):
                    return claim.slot
        return free[0]

    def _claim(self, slot: str, asker: Asker) -> None:
        claim = Claim(slot, asker, self._standing.step, self._standing.branch)
        self._taken.add(slot)
        self._first.setdefault(slot, claim)
        self._replies.claims.append(claim)

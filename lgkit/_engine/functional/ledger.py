"""Store what called tasks return, and find it again when their caller starts over.

Each call has a *record*: an `Outcome` that is filed with those of the superstep, under a key that
no node can have. A result is committed before its future is done, so not even a killed process
makes a finished task run twice.

A record's key is its *place*: the caller's place, a *series* and a number, as in `'w'|node#0`. The
calls that one function makes in turn are one series. A node's error handler, its routers and each
of its parallel parts have their own.

A caller that starts over must be given the right results, though calls from several coroutines or
threads may come in another order. So a call takes the record with the same function and arguments.
Failing that it takes the one with the same function and number, as in LangGraph, since an argument
such as the time may differ.

Records count only while their owner's outcome has the mark `CALLS`. To make a node start afresh,
it is therefore enough to clear its own outcome.
"""

import pickle
import threading
from collections import defaultdict, deque
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from lgkit._engine.actions import warn
from lgkit._engine.drivers.requests import Block
from lgkit._engine.functional.function import Arguments
from lgkit._engine.history.record import Recorder, Waits
from lgkit._engine.task import CALLS, Task
from lgkit.checkpoint._records import Outcome, TaskKey

_BLANK = Outcome()
_MOST_BYTES_COMPARED = 1 << 16


class Series:
    """The records of one series of calls, and which of them this attempt has taken."""

    def __init__(self, prefix: str, records: dict[int, Outcome]) -> None:
        self._prefix = prefix
        self._records = records
        self._count = 0
        self._highest = max(records, default=-1)
        self._taken: dict[int, str] = {}
        self._alike: dict[tuple[Any, Any], deque[int]] = defaultdict(deque)
        for number, record in sorted(records.items()):
            self._alike[record.parts["name"], record.parts["arguments"]].append(number)

    def take(self, name: str, arguments: str) -> tuple[str, Outcome | None]:
        """Return the place of the next call, and its record if it has been made before."""
        number, self._count = self._count, self._count + 1
        in_turn = None if number in self._taken else self._records.get(number)
        alike = self._alike.get((name, arguments), deque())
        while alike and alike[0] in self._taken:
            if self._taken[alike.popleft()] != arguments:
                _warn_of_a_mix_up(name)
        if in_turn and (in_turn.parts["name"], in_turn.parts["arguments"]) == (name, arguments):
            pass
        elif alike:
            number = alike.popleft()
        elif not (in_turn and in_turn.parts["name"] == name):
            number = self._highest = self._highest + 1
        self._taken[number] = arguments
        return f"{self._prefix}#{number}", self._records.get(number)


def _warn_of_a_mix_up(name: str) -> None:
    warn(
        f"The task {name!r} is called in another order, or with other arguments, than before the "
        "run was resumed, and one call has been given the stored result of another. Make the "
        "calls in a fixed order, and put whatever may vary, such as random numbers, inside a task."
    )


class Ledger:
    """The records of one superstep. Any thread may use it, and only `save` ever waits.

    In a run that cannot be resumed, it only numbers the calls.
    """

    def __init__(self, task: Task) -> None:
        self.at, self._start, self._run = task.at, task.start, task.run
        self.keeps = task.settings.resumable
        self._holds_back = task.settings.durability == "exit"
        self._earlier: dict[str, dict[int, Outcome]] = defaultdict(dict)
        for key, record in task.at.outcomes.items():
            if isinstance(key, str) and "|" in key and record.parts:
                prefix, _, number = key.rpartition("#")
                self._earlier[prefix][int(number)] = record
        self._places: set[str] = set()
        self._unsaved: deque[tuple[Task, str, Outcome]] = deque()
        # For each owner, how many of its answers are stored. None until its mark is.
        self._owners: dict[Task, int | None] = {}
        self._saving = threading.Lock()
        self._closed = False
        self.failure: Exception | None = None
        """Why a commit failed. Nothing more can be stored after that."""

    def admit(self, owner: Task) -> None:
        """Hear that a node is about to call its first task."""
        if self.keeps and owner not in self._owners:
            if self._earlier and CALLS not in owner.earlier.parts:
                self.forget(owner, f"{owner.key!r}|")
            owner.note_calls()
            self._owners[owner] = None

    def series(self, prefix: str) -> Series:
        return Series(prefix, self._earlier.get(prefix, {}))

    def forget(self, owner: Task, prefix: str) -> None:
        """Blank the records whose places begin with `prefix`, so that those calls run again."""
        places = {place for place in self._places.copy() if place.startswith(prefix)}
        self._places -= places
        for series in [each for each in [*self._earlier] if each.startswith(prefix)]:
            places.update(f"{series}#{number}" for number in self._earlier.pop(series))
        self._unsaved.extend((owner, place, _BLANK) for place in sorted(places))

    def put(self, owner: Task, place: str, record: Outcome) -> None:
        """Have the next commit store `record`."""
        if self.keeps:
            self._places.add(place)
            self._unsaved.append((owner, place, record))

    def save(self) -> Waits:
        """Store what has been put, unless only the run's end is stored, or that has come."""
        if self._holds_back or self._run.is_abandoned():
            return ()
        return self._waits(closing=False)

    def close(self) -> Waits:
        """Store all that is left of a superstep that did not end. Nothing is stored afterwards."""
        return self._waits(closing=True)

    def _waits(self, *, closing: bool) -> Waits:
        saver = self._run.settings.saver
        if not (self.keeps and saver):
            return ()
        if saver._blocking:
            return [Block(self._commit, (closing,))]
        self._commit(closing)
        return ()

    def _commit(self, closing: bool) -> None:
        """A recorder serves one thread at a time. The run's own is waiting for the callers."""
        recorder = self._run.recorder
        assert isinstance(recorder, Recorder)
        with self._saving:
            closed, self._closed = self._closed, self._closed or closing
            if self.failure and not closing:
                raise self.failure
            if closed or not self._unsaved or recorder.checkpoint is not self._start:
                return
            try:
                for wait in recorder.close(self._take_unsaved()):
                    wait.call(*wait.args)
            except Exception as error:
                self.failure = error
                raise

    def _take_unsaved(self) -> dict[TaskKey, Outcome]:
        """Return the records, and the outcome of each owner whose mark or answers are new."""
        outcomes: dict[TaskKey, Outcome] = {}
        for _ in range(len(self._unsaved)):
            owner, place, record = self._unsaved.popleft()
            outcomes[place] = record
            if self._owners[owner] != owner.answers_used:
                outcomes[owner.key] = so_far = owner.outcome_so_far()
                self._owners[owner] = len(so_far.answers)
        return outcomes


class _Enough(Exception):
    """Stops the pickling of a large argument."""


class _Hasher:
    def __init__(self) -> None:
        self.hash = blake2b(digest_size=8)
        self.left = 0

    def write(self, data: Any) -> None:
        start = memoryview(data).cast("B")[: self.left]
        self.hash.update(start)
        self.left -= len(start)
        if not self.left:
            raise _Enough


def fingerprint(arguments: Arguments) -> str:
    """Return a hash of the start of each argument. The pickles are never loaded or stored."""
    hasher, (args, kwargs) = _Hasher(), arguments
    for argument in (*args, *sorted(kwargs.items())):
        hasher.left = _MOST_BYTES_COMPARED
        pickler = pickle.Pickler(hasher, protocol=4)
        pickler.fast = True  # Without the memo, shared and merely equal objects hash alike.
        with suppress(Exception):  # What cannot be pickled counts as equal.
            pickler.dump(argument)
    return hasher.hash.hexdigest()

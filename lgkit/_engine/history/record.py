"""Turn a superstep into a checkpoint, and commit it to the run's thread.

A *commit* is one transaction with the saver. When a superstep ends, its tasks' outcomes and the
next checkpoint are committed together, or not at all. When it does not end, the outcomes alone are,
so that a later call runs only the tasks that are left.

A `Recorder` always *stands at* one checkpoint, which is the parent of the next that it makes. It
knows nothing of databases, streams or the debugger. A run without a saver has a `NullRecorder`.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from lgkit._engine.actions import warn
from lgkit._engine.drivers.requests import Block, Flow
from lgkit._engine.history.channels import FrozenChannels
from lgkit._engine.history.freeze import FrozenResult, FrozenState, NothingFrozen
from lgkit._engine.history.in_place import Edits, may_stop
from lgkit._engine.history.lists import Lists, paired
from lgkit._engine.position import Position
from lgkit._engine.settings import Settings
from lgkit._engine.writes import stored_targets
from lgkit._text import listed
from lgkit.checkpoint._records import (
    NOTHING,
    Agenda,
    Checkpoint,
    Commit,
    Origin,
    Outcome,
    TaskKey,
    new_id,
)
from lgkit.checkpoint._thread import Thread
from lgkit.checkpoint._values import Stored, StoredDict
from lgkit.checkpoint._views import config_of
from lgkit.constants import START

Outcomes: TypeAlias = Mapping[TaskKey, Outcome]

Waits: TypeAlias = Iterable[Block]
"""The waits for storage that a commit needs: none, in memory. The caller must `yield from` it."""


class RecordedTask(FrozenResult, Protocol):
    """What the recorder reads of a `Task`, where each of these is described."""

    @property
    def key(self) -> TaskKey: ...
    @property
    def start(self) -> Checkpoint | None: ...
    @property
    def finished(self) -> bool: ...
    def outcome(self) -> Outcome | None: ...


class Recorder:
    """Writes one run's history.

    Attributes:
        thread: The history that it adds to.
        saver: What keeps that thread.
        origin: Which graph and call its checkpoints belong to.
        checkpoint: Where it stands. None before a thread's first input.
        state: The frozen state at that checkpoint, which also freezes new values.
        forks: For a root graph, whether its config named a checkpoint to start from.
        edits: What the last superstep may have edited in place.
        input_lists: For a subgraph, the lists in its input, which `START` is about to write.
        output_lists: For a subgraph that has ended, the lists that its caller is about to write.
    """

    input_lists: Lists = NOTHING
    output_lists: Lists = NOTHING

    def __init__(
        self, settings: Settings, thread: Thread, origin: Origin, version: int | None
    ) -> None:
        """The saver refuses a commit if another writer has taken the thread past `version`.

        None accepts any version. That suits a fork, and a subgraph, whose root graph checks.
        """
        assert settings.saver
        self.thread = thread
        self.origin = origin
        self.checkpoint: Checkpoint | None = None
        self.state: FrozenState
        if settings.program.channels:
            carried = settings.hook.untracked if settings.hook and not settings.caller else NOTHING
            self.state = FrozenChannels(settings.program, settings.saver, thread, carried)
        else:
            self.state = FrozenState(settings.program, settings.saver, thread)
        self.forks = version is None
        self.edits = Edits()
        self._settings = settings
        self.saver = settings.saver
        self._version = version
        # With durability="exit", each checkpoint waits here, and only the last is committed.
        self._holds_back = settings.durability == "exit"
        self._held_back: Checkpoint | None = None
        # After a failed commit nobody knows whether the thread has moved on, so none follows.
        self._failed = False

    def stand_at(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.state.move_to(checkpoint)

    def config(self) -> dict[str, Any] | None:
        """Return the config that names the checkpoint where it stands."""
        at = self.checkpoint
        return config_of(self.thread.id, at.origin, at.id) if at else None

    # The commits of a run

    def commit_input(self, at: Position) -> Waits:
        """Store a new input, with the state before it. `START` is due at `at`."""
        self.state.add_new_keys(at.values)
        input = self.state.freeze_like_state(START, "the input", at.input)
        if self._settings.caller and type(input) is StoredDict:
            self.input_lists = paired(input.entries, at.input)
        return self._advance(self._next("input", at.step, self.state.values, at.agenda, input))

    def commit_step(
        self, at: Position, tasks: Sequence[RecordedTask], changed: dict[str, Any], agenda: Agenda
    ) -> Waits:
        """Store a superstep that ended: what each task did, and the checkpoint after `at`."""
        values = self.state.after(at.values, changed, tasks)
        if may_stop(self._settings, at, tasks, agenda):
            live = at.values | changed
            edited = self.state.edited_in_place(tasks[-1].name, live, values)
            self.edits = Edits(values, edited, self.thread.codec)
            values = values | edited if edited else values
            if self._settings.caller and not (agenda.nodes or agenda.sends):
                self.output_lists = paired(values, live)
        return self._advance(self._next("loop", at.step + 1, values, agenda), _outcomes(tasks))

    def commit_unfinished(
        self, tasks: Sequence[RecordedTask], error: BaseException | None
    ) -> Flow[None]:
        """Store what became of the tasks of a superstep that did not end.

        `error` is what stopped the run itself, if anything did, such as a reducer that raised.
        """
        if self.checkpoint is not tasks[0].start:
            return  # The step was stored after all, and the run was cancelled just afterwards.
        outcomes = _outcomes(tasks)
        if isinstance(error, Exception) and all(task.finished for task in tasks):
            # The writes cannot be applied together, so replaying them could only fail again.
            outcomes = {
                key: done._replace(writes=None, routes=None, gotos=())
                for key, done in outcomes.items()
            }
        yield from self.close(outcomes)

    def close(self, outcomes: Outcomes = NOTHING) -> Waits:
        """Store the checkpoint that was held back, if any, and these `outcomes` of its tasks."""
        held_back, self._held_back = self._held_back, None
        if not self.checkpoint or not (outcomes or held_back) or self._failed:
            return ()
        return self._commit(Commit(self.checkpoint.id if outcomes else None, outcomes, held_back))

    def warn_of_lost_edits(self, at: Position, tasks: Sequence[RecordedTask]) -> None:
        """Warn if `tasks` paused where `may_stop` did not foresee it, after an edit in place."""
        asking = self._settings.program.asking
        foreseen = self._settings.hook or at.resuming or any(t.name in asking for t in tasks)
        if foreseen or at.agenda.ran == (START,):
            return
        found = self.state.edited_in_place(tasks[0].name, at.values, self.state.values)
        if edited := Edits(self.state.values, found, self.thread.codec).proven():
            warn(
                f"A node changed {listed(edited)} in place before the run paused at "
                f"{listed(task.name for task in tasks)}. The change is not saved, and resuming "
                "will not see it. Return the new value from the node instead."
            )

    # The commits of edits and forks

    def commit_edit(
        self,
        at: Position,
        edits: Sequence[FrozenResult],
        changed: dict[str, Any],
        agenda: Agenda,
        outcomes: Outcomes,
        *,
        carries_on: bool = False,
    ) -> Waits:
        """Store the checkpoint that `update_state` makes after `at`.

        One that `carries_on` takes over the tasks of `at`, with their ids and their subgraphs.
        """
        values, old = self.state.after(at.values, changed, edits), self.checkpoint
        seed = old.task_seed or old.id if old and carries_on else None
        return self._advance(
            self._next("update", at.step + 1, values, agenda, None, seed), outcomes
        )

    def commit_amendment(
        self, at: Position, edit: FrozenResult, changed: dict[str, Any], agenda: Agenda
    ) -> Waits:
        """Store a copy of the checkpoint, with a `Command` input applied. Its tasks carry on."""
        old = self.checkpoint
        if old is None:
            return ()
        values = self.state.after(at.values, changed, [edit])
        copy = self._next("update", at.step, values, agenda, old.input, old.task_seed or old.id)
        return self._commit(Commit(copy.id if at.outcomes else None, at.outcomes, copy), copy)

    def commit_sibling(self, at: Position) -> Waits:
        """Store a copy of the checkpoint beside it, under the same parent."""
        old = self.checkpoint
        assert old
        copy = self._next("fork", at.step + 1, old.values, at.agenda, old.input)
        return self._advance(copy._replace(parent_id=old.parent_id))

    def commit_copy(
        self, old: Checkpoint, origin: Origin, carried: Outcomes | None
    ) -> Flow[Checkpoint]:
        """Store a copy of `old` as its child, and return it. The recorder stays where it is.

        The copy's tasks start afresh, or keep their ids and the `carried` outcomes.
        """
        copy = old._replace(
            id=new_id(),
            parent_id=old.id,
            step=old.step + 1,
            source="fork",
            created=time.time(),
            origin=origin,
            task_seed=None if carried is None else old.task_seed or old.id,
        )
        yield from self._commit(Commit(copy.id if carried else None, carried or NOTHING, copy))
        return copy

    # What all of them share

    def _next(
        self,
        source: str,
        step: int,
        values: dict[str, Stored],
        agenda: Agenda,
        input: Stored = None,
        task_seed: str | None = None,
    ) -> Checkpoint:
        """Make the checkpoint that follows the current one, from an agenda with live `Send`s."""
        if agenda.sends or agenda.gotos:
            agenda = agenda._replace(
                sends=stored_targets(agenda.sends),
                gotos=tuple((name, stored_targets((t,))[0]) for name, t in agenda.gotos),
            )
        # One that was held back will never be stored, so it cannot be a parent.
        last = self.checkpoint
        parent = self._held_back.parent_id if self._held_back else last and last.id
        now, origin = time.time(), self.origin
        if self._settings.caller and not self._settings.resumable:
            # It starts over on resuming, and must ask its questions under the same ids.
            task_seed = self._settings.unsaved_checkpoint_id(step + 1)
        return Checkpoint(
            new_id(), parent, step, source, now, origin, values, agenda, input, task_seed
        )

    def _advance(self, checkpoint: Checkpoint, outcomes: Outcomes = NOTHING) -> Waits:
        """Store `checkpoint` with the outcomes of the tasks that led to it, and stand there."""
        if self._holds_back:
            self._held_back = checkpoint
            self.stand_at(checkpoint)
            return ()
        started_at = self.checkpoint.id if outcomes and self.checkpoint else None
        return self._commit(Commit(started_at, outcomes, checkpoint), checkpoint)

    def _commit(self, commit: Commit, move_to: Checkpoint | None = None) -> Waits:
        if self.saver._blocking:
            return [Block(self._commit_now, (commit, move_to))]
        self._commit_now(commit, move_to)
        return ()

    def _commit_now(self, commit: Commit, move_to: Checkpoint | None) -> None:
        """Hand the commit to the saver, and stand at `move_to`.

        Both happen in this one call, because a `Block` runs to its end even if the run is cancelled
        meanwhile, and the code after the `Block` does not. So the recorder always knows what has
        been stored.
        """
        self._failed = True
        self.saver._commit(self.thread, commit, self._version)
        if self._version is not None:
            self._version += 1
        if move_to is not None:
            self.stand_at(move_to)
        self._failed = False  # Last, since Ctrl-C can come at any call above.


def _outcomes(tasks: Sequence[RecordedTask]) -> dict[TaskKey, Outcome]:
    outcomes = {}
    for task in tasks:
        if (outcome := task.outcome()) is not None:
            outcomes[task.key] = outcome
    return outcomes


class NullRecorder:
    """Takes the place of `Recorder` in a run that keeps no history. It stores nothing."""

    input_lists: Lists = NOTHING

    def __init__(self) -> None:
        self.checkpoint = None
        self.state = NothingFrozen()
        self.forks = False
        self.edits = Edits()

    def config(self) -> None:
        return None

    def commit_input(self, at: Position) -> Waits:
        return ()

    def commit_step(self, at: Position, tasks: object, changed: object, agenda: Agenda) -> Waits:
        return ()

    def commit_unfinished(self, tasks: object, error: BaseException | None) -> Waits:
        return ()

    def commit_amendment(
        self, at: Position, edit: object, changed: object, agenda: Agenda
    ) -> Waits:
        return ()

    def close(self) -> Waits:
        return ()

    def warn_of_lost_edits(self, at: Position, tasks: object) -> None:
        pass


AnyRecorder: TypeAlias = Recorder | NullRecorder
NULL_RECORDER = NullRecorder()

"""The forms in which LangGraph's `TranscriptChannel` hands over its messages and takes them back.

That channel saves a *pointer*, which is a transcript's id and length, along with the messages that
it has added. lgkit keeps the whole list in each checkpoint instead, which costs no more.
"""

from typing import Any

from langgraph.checkpoint.serde import types

_POINTERS = tuple(getattr(types, name, None) for name in ("_TranscriptRef", "_TranscriptWrite"))


def is_pointer(value: Any) -> bool:
    return type(value) in _POINTERS


def pointer(transcript_id: str, length: int) -> Any:
    return types._TranscriptRef(transcript_id, length)


def start_of(given: Any) -> tuple[str, int]:
    """Return the id and the length of the stored transcript that a pointer builds on."""
    if type(given) is types._TranscriptRef:
        return given.transcript_id, given.head
    forks_now = given.parent_transcript_id is not None and given.base == given.fork_seq
    return given.parent_transcript_id if forks_now else given.transcript_id, given.base


def added_by(given: Any) -> list[Any]:
    return [entry.value for entry in getattr(given, "entries", ())]


def loaded(transcript_id: str, messages: list[Any]) -> Any:
    """Return the transcript for a channel to start from.

    It claims to have later entries, so that the run continues it under a new id. Two branches
    then never give one id to different messages.
    """
    entries = [types._TranscriptEntry(n, each.id, each) for n, each in enumerate(messages, 1)]
    return types._Transcript(transcript_id, entries, has_later_entries=True)

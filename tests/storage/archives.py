"""Save and load a thread as the debugger does, without a debugger."""

from lgkit.debugger._backends import saving, sources
from lgkit.debugger._backends.native_reader import NativeReader


def save_thread(saver, thread_id, path):
    saving.save(path, [saving.Saved(NativeReader(saver, thread_id), thread_id, {}, ())])


def load_thread(path, thread_id=None):
    return sources.copy_of(path, thread_id, None)

"""Fork the test's process, and tell the child when to work."""

import multiprocessing
import traceback

import pytest

_SECONDS = 40


@pytest.fixture
def fork():
    """`finish = fork(work)` forks, and `finish()` returns what `work()` did there.

    The child waits for `finish`, so whatever the parent does in between comes first.
    """
    context, started = multiprocessing.get_context("fork"), []

    def start(work):
        ours, theirs = context.Pipe()

        def wait_then_work():
            theirs.recv()
            try:
                theirs.send((work(), None))
            except Exception:
                theirs.send((None, traceback.format_exc()))

        def finish():
            ours.send("go")
            assert ours.poll(_SECONDS), "The child hangs."
            result, failure = ours.recv()
            process.join()
            assert failure is None, failure
            return result

        started.append(process := context.Process(target=wait_then_work))
        process.start()
        return finish

    try:
        yield start
    finally:
        for process in started:
            process.kill()
            process.join()

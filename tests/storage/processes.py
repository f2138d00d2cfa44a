"""What has to happen in other processes. Each job prints its result as JSON."""

import json
import os
import random
import signal
import subprocess
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

from lgkit.errors import StorageError, ThreadConflictError
from tests.storage import drafts
from tests.storage.graphs import count, counter, line, on
from tests.storage.places import SAVERS


def run(job, *arguments, prefix=()):
    done = subprocess.run(
        [*prefix, sys.executable, "-m", __name__, job.__name__, json.dumps(arguments)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _fork(work):
    """Call `work(say)` in a child. Return its process id, and a file of the lines that it says."""
    heard, said = os.pipe()
    if pid := os.fork():
        os.close(said)
        return pid, os.fdopen(heard)
    try:
        work(lambda text: os.write(said, f"{text}\n".encode()))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _together(number, work):
    """Release `work(index, say)` in that many processes at once, and return what each said."""
    gate, opener = os.pipe()

    def wait_then_work(index):
        return lambda say: (os.read(gate, 1), work(index, say))

    children = [_fork(wait_then_work(index)) for index in range(number)]
    os.write(opener, b"x" * number)
    said = [lines.read().split() for _, lines in children]
    assert [os.waitpid(pid, 0)[1] for pid, _ in children] == [0] * number
    return said


def _warm_up(kind, url):
    """Import in the parent what each child would otherwise import anew."""
    SAVERS[kind](url).close()
    count(SAVERS["sqlite"](":memory:"), 1)


def kill_runs(kind, url, kills, spliced=False):
    """Return the last step that each run was seen to begin."""
    _warm_up(kind, url)
    moments, begun = random.Random(0), []
    for thread in range(kills):

        def work(say, thread=thread):
            saver = SAVERS[kind](url)
            if spliced:
                graph = drafts.drafts(saver, lambda n: n > 2 and say(n))
                graph.invoke(drafts.first(10**6), on(thread))
            else:
                counter(saver, say).invoke({"n": 0, "until": 10**6}, on(thread))

        pid, lines = _fork(work)
        first = lines.readline()
        time.sleep(moments.uniform(0, 0.01))
        os.kill(pid, signal.SIGKILL)
        assert os.waitpid(pid, 0)[1] == signal.SIGKILL
        begun.append(int([first, *lines][-1]))
    return begun


def open_at_once(kind, urls):
    _warm_up(kind, ":memory:" if kind == "sqlite" else urls[0])
    for url in urls:
        _together(8, lambda index, say, url=url: count(SAVERS[kind](url), 10, index))


def append_racing(saver, writer, say):
    """Add 25 marks to one thread, saying which were acknowledged and which met a conflict."""
    graph = line(saver, mark=lambda state: {"trail": [state["value"]]})
    attempt = acknowledged = 0
    while acknowledged < 25:
        attempt += 1
        try:
            graph.invoke({"value": f"{writer}.{attempt}"}, on())
        except ThreadConflictError:
            say("conflict")
        else:
            acknowledged += 1
            say(f"{writer}.{attempt}")


def race(kind, url):
    _warm_up(kind, url)
    return _together(2, lambda index, say: append_racing(SAVERS[kind](url), index, say))


def marking(saver):
    """Return a graph that puts a mark in each of the long values of `drafts`."""

    def mark(state):
        name, scan, (page, *pages) = state["n"], state["scan"], state["pages"]
        return {
            "files": {name: {"content": name}},
            "text": f" <{name}>",
            "scan": scan[:5000] + f"<{name}>".encode() + scan[5000:],
            "pages": [f"{page} <{name}>", *pages],
        }

    return line(saver, drafts.Drafts, mark=mark)


def race_on_long_values(kind, url):
    _warm_up(kind, url)

    def work(index, say):
        graph, attempt, acknowledged = marking(SAVERS[kind](url)), 0, 0
        while acknowledged < 15:
            attempt += 1
            with suppress(ThreadConflictError):
                graph.invoke({"n": f"{index}.{attempt}"}, on("drafts"))
                acknowledged += 1
                say(f"{index}.{attempt}")

    return _together(2, work)


def _error_of(call):
    try:
        call()
    except StorageError as error:
        return str(error)


def use_read_only(folder):
    from tests.storage.archives import load_thread, save_thread

    old, new = f"{folder}/old.db", f"{folder}/new.db"
    saver = SAVERS["sqlite"](old)
    return {
        "new": _error_of(lambda: count(SAVERS["sqlite"](new), 1)),
        "old": _error_of(lambda: count(saver, 1, "other")),
        "save": _error_of(lambda: save_thread(saver, "t", new)),
        "read": counter(saver).get_state(on()).values,
        "loaded": counter(load_thread(old)[0]).get_state(on()).values,
    }


def fill_disk(folder):
    """Run this in a mount namespace of its own, which takes the small disk with it."""
    from tests.storage.archives import load_thread, save_thread

    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "small", folder], check=True)
    path, saved, filler = (Path(folder, name) for name in ("a.db", "saved.lgkit", "filler"))

    def fill():
        with filler.open("ab", buffering=0) as file:
            while os.statvfs(folder).f_bavail:
                file.write(bytes(4096))

    with SAVERS["sqlite"](path) as saver:
        count(saver, 3, "earlier")
        save_thread(saver, "earlier", saved)
    fill()
    with SAVERS["sqlite"](path) as saver:
        seen = {"read when full": counter(saver).get_state(on("earlier")).values}
        seen["start"] = _error_of(lambda: count(saver, 3, "other"))
        filler.unlink()
        graph = counter(saver, lambda n: fill() if n == 5 and "run" not in seen else None)
        seen["run"] = _error_of(lambda: graph.invoke({"n": 0, "until": 20}, on()))
        seen["stopped at"] = graph.get_state(on()).values["n"]
        seen["save"] = _error_of(lambda: save_thread(saver, "t", saved))
        seen["saved"] = load_thread(saved)[1]
        filler.unlink()
        seen["resumed"] = graph.invoke(None, on())
    return {**seen, "files": sorted(os.listdir(folder))}


def read_watched(path):
    """Read a file's history, and report each import and system call that it led to."""
    events = []
    watched = ("import", "os.system", "os.exec", "subprocess.Popen", "pickle.find_class")
    sys.addaudithook(lambda event, args: event in watched and events.append(f"{event} {args[0]}"))
    values = [s.values for s in counter(SAVERS["sqlite"](path)).get_state_history(on())]
    return {"value": repr(values[0]["value"]), "events": events}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))

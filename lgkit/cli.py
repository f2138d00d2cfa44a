"""The `lgkit` command: `workshop`, `doctor`, `threads` and `export`.

This module reads the options, prints the results and sets the exit status. Each subcommand is one
function here, and the work itself is done by `lgkit.workshop`, the savers and the debugger.
"""

import argparse
import io
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

import lgkit
from lgkit._text import listed, suggest, visible
from lgkit.errors import StorageError

__all__ = ["main"]


class _Refusal(Exception):
    """A problem that the user can mend, which needs no traceback."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `lgkit` command, and return its exit status: 0 for success, or 1 for a failure.

    Args:
        argv: The words after `lgkit`, such as `["threads", "runs.db"]`. By default, those that this
            process was started with.

    Raises:
        SystemExit: The words are not valid, or they ask for `--help` or `--version`.
    """
    arguments = list(sys.argv[1:] if argv is None else argv)
    cut = arguments.index("--") if "--" in arguments and arguments[0] == "workshop" else None
    options = _parser().parse_args(arguments[:cut])
    options.for_jupyter = [] if cut is None else arguments[cut + 1 :]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        return int(options.run(options))
    except (_Refusal, OSError, StorageError) as error:
        print(f"lgkit: {error}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    summary = (lgkit.__doc__ or "").partition("\n")[0]
    parser = argparse.ArgumentParser(prog="lgkit", description=summary)
    parser.add_argument("--version", action="version", version=f"lgkit {lgkit.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    workshop = commands.add_parser(
        "workshop",
        help="copy the course to a folder and open JupyterLab",
        description="Copy the course to a folder and open JupyterLab on the tour. "
        "Notebooks that are already there are left as they are.",
        epilog="Options after -- go to JupyterLab: lgkit workshop -- --browser=firefox",
    )
    workshop.add_argument(
        "folder",
        nargs="?",
        type=_path,
        help="default: the copy that you are in; else lgkit-workshop, "
        "or lgkit-workshop-solutions with --solutions",
    )
    workshop.add_argument("--solutions", action="store_true", help="make the teacher's copy")
    workshop.add_argument("--copy-only", action="store_true", help="do not open JupyterLab")
    workshop.add_argument("--port", type=_port, help="default: 8888, or the next free one")
    workshop.add_argument("--no-browser", action="store_true", help="only print the address")
    workshop.set_defaults(run=_workshop)

    doctor = commands.add_parser("doctor", help="check the installation and say how to mend it")
    doctor.add_argument(
        "--ask-model", action="store_true", help="also try a few requests on LGKIT_MODEL"
    )
    doctor.set_defaults(run=_doctor)

    threads = commands.add_parser("threads", help="list the threads in a file")
    export = commands.add_parser("export", help="write a thread as one self-contained HTML page")
    for command, run in ((threads, _threads), (export, _export)):
        command.add_argument(
            "file",
            type=_path,
            help="made by lgkit's or LangGraph's SqliteSaver, or the debugger's save",
        )
        command.set_defaults(run=run)
    export.add_argument("--thread", help="which one, if the file holds several")
    export.add_argument("-o", "--output", type=_path, help="default: the file's name, with .html")
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _port(text: str) -> int:
    if not text.strip().isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is no port. Give a number up to 65535.")
    return int(text)


def _workshop(options: argparse.Namespace) -> int:
    from lgkit.workshop._doctor import install_command
    from lgkit.workshop._lab import open_lab
    from lgkit.workshop._notebooks import bundled, copy_missing, default_folder, lessons_in

    for_jupyter = [
        *([] if options.port is None else [f"--port={options.port}"]),
        *(["--no-browser"] if options.no_browser else []),
        *options.for_jupyter,
    ]
    if options.copy_only and for_jupyter:
        raise _Refusal(f"--copy-only starts no JupyterLab, so {for_jupyter[0]} has no use.")
    folder = (options.folder or default_folder(solutions=options.solutions)).resolve()
    if folder.is_file():
        raise _Refusal(f"{folder} is a file. Name a folder for the notebooks.")
    written = copy_missing(folder, solutions=options.solutions)
    print(f"Copied {len(written)} of {len(bundled())} notebooks to {folder}")
    if len(written) < len(bundled()):
        print("The others are there already, and are untouched. Rename one to get a fresh copy.")
    if other_kind := lessons_in(folder, solutions=not options.solutions):
        have, whose = ("no", "teacher") if options.solutions else ("the", "learner")
        print(
            f"lgkit: {len(other_kind)} of the lessons there have {have} solutions in them. "
            f"For the {whose}'s copy, name another folder.",
            file=sys.stderr,
        )
    if options.copy_only:
        return 0
    if find_spec("jupyterlab") is None:
        raise _Refusal(f"JupyterLab is not installed. Run: {install_command('jupyterlab')}")
    open_lab(folder, for_jupyter)
    return 0


def _doctor(options: argparse.Namespace) -> int:
    from lgkit.workshop._doctor import examine

    print(f"lgkit {lgkit.__version__} on Python {sys.version.split()[0]} ({sys.executable})")
    faults = 0
    for subject, seen, remedy in examine(ask_model=options.ask_model):
        text = "\n".join(filter(None, [seen, remedy])).replace("\n", "\n" + " " * 18)
        print(f"{'FAULT' if remedy else 'ok':<6}{subject:<12}{text}")
        faults += bool(remedy)
    print(f"{faults} to mend." if faults else "All is well.")
    return 1 if faults else 0


def _threads(options: argparse.Namespace) -> int:
    from lgkit.debugger._backends.sources import is_waiting, sources_in, threads_of

    rows, unread = [], []
    with sources_in(options.file) as sources:
        for thread_id, source in threads_of(sources).items():
            try:
                thread = source.latest(thread_id)
            except StorageError as error:
                unread.append(error)
                continue
            if head := thread.locate("", None):
                saved = f"{datetime.fromtimestamp(head.created, UTC):%Y-%m-%d %H:%M:%S}"
                waiting = "yes" if is_waiting(thread, head) else "no"
                # The id comes last, where double-width Chinese text cannot misalign the columns.
                rows.append(f"{saved}  {head.step:>6}  {waiting:<7}  {visible(thread.id)}")
    if rows:
        print(f"{'SAVED (UTC)':<19}  {'STEP':>6}  {'WAITING':<7}  THREAD", *rows, sep="\n")
    elif not unread:
        print(f"{options.file} holds no threads.")
    for each in unread:
        print(f"lgkit: {each}", file=sys.stderr)
    return 1 if unread else 0


def _export(options: argparse.Namespace) -> int:
    from lgkit.debugger._backends.sources import sources_in, threads_of

    with sources_in(options.file) as sources:
        threads = list(threads_of(sources))
    if not threads:
        raise _Refusal(f"{options.file} holds no threads.")
    if options.thread is None and len(threads) > 1:
        raise _Refusal(f"Choose one of the file's threads with --thread: {listed(threads)}.")
    thread = threads[0] if options.thread is None else options.thread
    if thread not in threads:
        raise _Refusal(f"{options.file} has no thread {thread!r}. {suggest(thread, threads)}")
    page = options.output or options.file.with_suffix(".html")
    if page.exists() and (page.suffix.lower() != ".html" or page.samefile(options.file)):
        raise _Refusal(f"{page} exists and is not a page. Choose another name with --output.")
    lgkit.load(options.file, thread_id=thread).to_html(page)
    print(f"Wrote {page}")
    return 0

"""The checks behind `lgkit doctor`.

Each *probe* is a function that tries one part of the installation. It returns what it saw, or
raises if that part is broken. `examine` pairs each with the advice on how to mend it.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from subprocess import DEVNULL
from typing import Any, NamedTuple

from lgkit.graph import START, StateGraph
from lgkit.models._choose import named_recording
from lgkit.workshop._expect import describe
from lgkit.workshop._model_trial import try_out
from lgkit.workshop._notebooks import bundled

_PATIENCE_SECONDS = 90


class Diagnosis(NamedTuple):
    subject: str
    seen: str
    remedy: str | None


class _Fault(Exception):
    """A finding whose message is complete as it stands."""


def install_command(requirement: str) -> str:
    return f'"{sys.executable}" -m pip install {requirement}'


def examine(*, ask_model: bool = False) -> Iterator[Diagnosis]:
    in_clone = "In your clone of lgkit, run: " + install_command('".[lab,course]"')
    probes: list[tuple[str, Callable[[], str], str]] = [
        ("JupyterLab", partial(_versions, "jupyterlab"), in_clone),
        (
            "Kernel",
            _kernel,
            f'Run: "{sys.executable}" -m ipykernel install --sys-prefix\n'
            "If `jupyter kernelspec list` still shows another python3, remove that one.",
        ),
        (
            "Widgets",
            _widgets,
            f"Run: {install_command('--force-reinstall --no-deps jupyterlab_widgets anywidget')}\n"
            "Then start JupyterLab again, and reload its page.",
        ),
        (
            "Drawing",
            _drawing,
            "Run: " + install_command('"pygraphviz>=2"') + "\n"
            "Where that has no wheel, install Graphviz, so that `dot` is on the PATH.",
        ),
        ("Notebooks", _notebooks, in_clone),
        ("Lesson 12", partial(_versions, "langgraph", "fastapi", "uvicorn", "httpx"), in_clone),
        ("Lesson 13", partial(_versions, "langchain"), in_clone),
        (
            "Model",
            partial(_model, ask_model),
            "Check LGKIT_MODEL, LGKIT_RECORDING, OPENAI_API_KEY and OPENAI_BASE_URL.\n"
            "With none of them set, the lessons use the scripted model.",
        ),
    ]
    for subject, probe, remedy in probes:
        try:
            yield Diagnosis(subject, probe(), None)
        except _Fault as fault:
            yield Diagnosis(subject, str(fault), remedy)
        except Exception as error:
            yield Diagnosis(subject, describe(error), remedy)


def _versions(*packages: str) -> str:
    try:
        return ", ".join(f"{package} {version(package)}" for package in packages)
    except PackageNotFoundError as missing:
        raise _Fault(f"{missing.name} is not installed") from None


def _kernel() -> str:
    seen = _versions("ipykernel")
    from jupyter_client.manager import run_kernel

    # `Any`, because `run_kernel` is annotated with a client class whose `execute` lacks `reply=`.
    kernel: Any = run_kernel(
        kernel_name="python3", startup_timeout=_PATIENCE_SECONDS, stderr=DEVNULL
    )
    with kernel as client:
        question = {"same": f"__import__('sys').prefix == {sys.prefix!r}"}
        reply = client.execute("", user_expressions=question, reply=True, timeout=_PATIENCE_SECONDS)
    if reply["content"]["user_expressions"]["same"]["data"]["text/plain"] != "True":
        raise _Fault(f"the python3 kernel runs in another environment than {sys.prefix}")
    return f"{seen} starts, in this environment"


def _widgets() -> str:
    seen = _versions("ipywidgets", "anywidget", "jupyterlab_widgets")
    from jupyter_core.paths import jupyter_path

    for extension in ("@jupyter-widgets/jupyterlab-manager", "anywidget"):
        if not any(Path(folder, extension).is_dir() for folder in jupyter_path("labextensions")):
            raise _Fault(f"JupyterLab cannot find its extension {extension}")
    return seen


def _drawing() -> str:
    builder = StateGraph(dict).add_node("node", lambda state: state).add_edge(START, "node")
    builder.compile().get_graph().draw_svg()
    return "Graphviz draws a graph"


def _notebooks() -> str:
    if not bundled():
        raise _Fault("this installation has no notebooks")
    return f"{len(bundled())} are bundled"


def _model(ask: bool) -> str:
    from langchain_openai import ChatOpenAI

    from lgkit.models import chat_model

    model = chat_model("OK", timeout=_PATIENCE_SECONDS, max_retries=0)
    if not isinstance(model, ChatOpenAI):
        return repr(model).strip("<>") + _relative_recording()
    if not ask:
        return f"{model.model_name} is set up; --ask-model tries it out"
    return f"{model.model_name} {try_out(model)}"


def _relative_recording() -> str:
    path = named_recording()
    if path is None or path.is_absolute():
        return ""
    return (
        "\nLGKIT_RECORDING is a relative path, which holds for `lgkit workshop` in this folder."
        f"\nIf you start Jupyter in another way, set it to {path.resolve()}"
    )

"""Start JupyterLab on a copy of the course."""

import os
import shlex
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from lgkit.models._choose import named_recording
from lgkit.workshop._notebooks import bundled


def open_lab(folder: Path, options: Sequence[str]) -> None:
    """Serve `folder` until the server is stopped. `options` are JupyterLab's own."""
    from jupyterlab.labapp import LabApp

    # Its terminals and kernels inherit these. The environment may not have been activated, and a
    # kernel works in its notebook's folder, where a relative path would mean another file.
    programs = [sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]
    os.environ["PATH"] = os.pathsep.join(programs)
    if recording := named_recording():
        os.environ["LGKIT_RECORDING"] = str(recording.resolve())
    LabApp.launch_instance(  # type: ignore[no-untyped-call]
        [
            f"--ServerApp.root_dir={folder}",
            f"--LabApp.default_url=/lab/tree/{bundled()[0].name}",
            # By default, JupyterLab goes online for news, updates and a list of extensions.
            "--LabApp.news_url=None",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
            # Containers run as root. The server still listens on loopback, behind its token.
            *(["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
            *_plain_shell(options),
            *options,
        ]
    )


def _plain_shell(options: Sequence[str]) -> list[str]:
    """Return the option that keeps JupyterLab's terminals from starting a login shell.

    They do so if the server's output goes to no terminal, and a login shell may reset the PATH.
    """
    if os.name == "nt" or sys.stdout.isatty() or any("terminado" in each for each in options):
        return []
    shell = shlex.quote(os.environ.get("SHELL") or "sh")
    return [f"--ServerApp.terminado_settings=shell_command={shell}"]

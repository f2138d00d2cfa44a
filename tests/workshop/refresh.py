"""Run the notebooks again and rewrite their outputs.

python -m tests.workshop.refresh          every notebook
python -m tests.workshop.refresh 03 11    those whose names start so
"""

import sys
import tempfile

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from conftest import isolate_environment
from lgkit.workshop._notebooks import bundled

CELL_SECONDS = 180


def execute(notebook):
    """Run `notebook` in place, on this Python and in an empty folder. A cell's error is raised."""
    own_kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook,
            own_kernel,
            timeout=CELL_SECONDS,
            startup_timeout=CELL_SECONDS,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
        )
        return client.execute(cwd=folder, cleanup_kc=True)


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    execute(notebook).metadata = nbformat.from_dict(metadata)
    for cell in notebook.cells:
        for data in (output.get("data", {}) for output in cell.get("outputs", ())):
            # Without its kernel a widget shows an error, so leave only the still view beside it.
            if data.pop("application/vnd.jupyter.widget-view+json", None):
                data["text/html"] = "<span></span>"
            # The same picture is in the HTML form, which every viewer prefers.
            if "text/html" in data:
                data.pop("image/svg+xml", None)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    isolate_environment()
    for path in bundled():
        if path.name.startswith(tuple(sys.argv[1:]) or ""):
            refresh(path)
            print(f"{path.name}: {path.stat().st_size // 1000} kB", flush=True)

"""Run a web app on loopback for the length of a `with` block."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import httpx

# Long enough for a real model behind an endpoint.
_REQUEST_SECONDS = 120


@contextmanager
def serve(app: Any) -> Iterator["httpx.Client"]:
    """Serve a web app on a free port of 127.0.0.1 during a `with` block, and give a client for it.

    Args:
        app: An ASGI app, such as a `FastAPI` object.

    Example:
        with serve(app) as client:  # An httpx.Client.
            print(client.post("/chat", json={"text": "Hello"}).json())
    """
    import httpx
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
    # The socket listens before the server starts, so an early request waits in its queue.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        worker = threading.Thread(target=server.run, args=([listener],), daemon=True)
        worker.start()
        try:
            with httpx.Client(
                base_url=address, timeout=_REQUEST_SECONDS, trust_env=False
            ) as client:
                yield client
        finally:
            server.should_exit = True
            worker.join()

"""A loopback relay to a test's own server, which can lose the answer to a commit."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.port = ("127.0.0.1", port), self.server_address[1]
        self.armed = self.down = self.then_down = False
        self.answers_lost = 0
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def lose_next_commit_answer(self, then_down):
        self.armed, self.then_down = True, then_down

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        if relay.down:
            return
        with suppress(OSError), socket.create_connection(relay.target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                (server if source is client else client).sendall(data)
                commits = b"EVAL" in data or b"COMMIT" in data.replace(b"COMMITTED", b"")
                if source is client and relay.armed and commits:
                    server.recv(1 << 20)
                    relay.armed, relay.down = False, relay.then_down
                    relay.answers_lost += 1
                    return

"""Real database servers, each on a free loopback port with its files in a temporary folder."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest

_SEARCHED = os.pathsep.join(
    [os.environ.get("PATH", ""), "/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"))]
)


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name, path=_SEARCHED) or unavailable(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    driver = ""
    stop_signal = signal.SIGTERM

    def __init__(self):
        if not find_spec(self.driver):
            unavailable(f"{self.driver} is not installed")
        # PostgreSQL refuses to run as root, and pytest's own folders admit nobody else.
        self.user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="lgkit-"))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.port = free_port()
        self.process = None
        self.names = (f"test{n}" for n in count())

    def __enter__(self):
        try:
            self.initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def run(self, *command):
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def start(self):
        if self.process:
            return
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                self.command(), user=self.user, cwd=self.folder, stdout=output, stderr=output
            )
        deadline = time.monotonic() + 120
        while True:
            try:
                self.connect().close()
                return
            except Exception:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"The server did not start:\n{log.read_text()}")
                time.sleep(0.05)

    def stop(self):
        """Go away as in a crash."""
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()
            self.process = None

    def execute(self, statement):
        with closing(self.connect()) as connection:
            connection.cursor().execute(statement)


class Postgres(Server):
    driver = "psycopg"
    stop_signal = signal.SIGQUIT

    def initialise(self):
        (self.folder / "password").write_text("s3cret")
        options = ["--username=lgkit", "--auth=password", "--pwfile=password", "--no-sync"]
        self.run(program("initdb"), "--pgdata=data", "--encoding=UTF8", "--no-locale", *options)

    def command(self):
        return [program("postgres"), *f"-D data -h 127.0.0.1 -p {self.port} -F".split(), "-k", ""]

    @property
    def url(self):
        return f"postgresql://lgkit:s3cret@127.0.0.1:{self.port}/postgres"

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def new_url(self):
        name = next(self.names)
        self.execute(f"CREATE SCHEMA {name}")
        return f"{self.url}?options=-csearch_path%3D{name}"


class MariaDB(Server):
    driver = "pymysql"
    stop_signal = signal.SIGKILL

    def options(self):
        return ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=16M"]

    def initialise(self):
        options = ["--auth-root-authentication-method=normal", "--skip-test-db"]
        self.run(program("mariadb-install-db"), *self.options(), *options)

    def command(self):
        return [
            program("mariadbd"),
            *self.options(),
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            "--innodb-flush-log-at-trx-commit=2",
            "--max-allowed-packet=4M",
        ]

    def connect(self, database=None, **options):
        import pymysql

        address = {"host": "127.0.0.1", "port": self.port, "user": "root", "database": database}
        return pymysql.connect(**address, **{"autocommit": True, **options})

    def new_url(self):
        name = next(self.names)
        self.execute(f"CREATE DATABASE {name}")
        return f"mysql://root@127.0.0.1:{self.port}/{name}"


class Redis(Server):
    driver = "redis"
    stop_signal = signal.SIGKILL

    def initialise(self):
        pass

    def command(self):
        options = f"--bind 127.0.0.1 --port {self.port} --appendonly yes --appendfsync no"
        return [program("redis-server"), *options.split(), "--save", ""]

    def connect(self, **options):
        import redis

        client = redis.Redis("127.0.0.1", self.port, retry=None, **options)
        client.ping()
        return client

    def new_url(self):
        with self.connect() as client:
            client.flushall()
        return f"redis://127.0.0.1:{self.port}"

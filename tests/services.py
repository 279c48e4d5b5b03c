"""A private PostgreSQL and a private Temporal on loopback, which can be stopped and started again."""

import os
import pwd
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path

PATIENCE = 90
# It reads the id of the service's process whenever that changes. Its input ends when we do, however we do.
_CLEAR_UP = """
while read -r next; do pid=$next; done
if [ -n "$pid" ]; then kill -s "$1" "$pid"; sleep 2; fi
rm -rf "$0" >/dev/null 2>&1 &
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@cache
def postgres_programs() -> Path | None:
    """The folder of a server of version 15 or later. Debian keeps it off the PATH."""
    for found in filter(None, [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]):
        server = Path(found).resolve().with_name("postgres")
        if server.exists() and int(re.search(rb"\d+", subprocess.check_output([server, "-V"]))[0]) >= 15:
            return server.parent
    return None


def psql(url: str, *commands: str) -> str:
    command = [postgres_programs() / "psql", "-XAtq", "--set=ON_ERROR_STOP=1", "--dbname", url]
    command += [f"--command={each}" for each in commands]
    return subprocess.check_output(command, text=True, env={"PGOPTIONS": "--search_path=headwaiter"}).strip()


def number_from(db: str, statement: str) -> float:
    """What it returns, on either kind of database."""
    if db.startswith("postgresql://"):
        return float(psql(db, statement))
    with closing(sqlite3.connect(db, timeout=PATIENCE, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()[0][0]


def temporal_program() -> str | None:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return shutil.which("temporal") or shutil.which("temporal", path=Path(caches, "temporal/bin"))


class _Service:
    """Neither its process nor its folder outlives the process that made it, even one that is killed."""

    _CRASH: signal.Signals

    def __init__(self) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"headwaiter-{type(self).__name__.lower()}-"))
        self.process: subprocess.Popen | None = None
        clear_up = ["sh", "-c", _CLEAR_UP, self.folder, self._CRASH.name.removeprefix("SIG")]
        self._cleaner = subprocess.Popen(clear_up, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_) -> None:
        self.stop()
        self._cleaner.communicate()

    def _launch(self, command: list, is_ready: Callable[[], bool], **options) -> None:
        log, give_up = self.folder / "log", time.monotonic() + PATIENCE
        while not (self.process and is_ready()):
            if time.monotonic() > give_up:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            # It exits at once if the port is taken for the moment, by one end of someone's connection.
            if not self.process or self.process.poll() is not None:
                with log.open("a") as output:
                    self.process = subprocess.Popen(command, stdout=output, stderr=output, **options)
                self._cleaner.stdin.write(b"%d\n" % self.process.pid)
            time.sleep(0.05)

    def stop(self) -> None:
        """As in a crash: it writes nothing more, and recovers from its log at the next start."""
        if self.process:
            self.process.send_signal(self._CRASH)
            self.process.wait()
            self.process = None
            self._cleaner.stdin.write(b"\n")


class Postgres(_Service):
    """Unless it is `durable`, it does not wait for the disk. Only a power cut could tell."""

    _CRASH = signal.SIGQUIT

    def __init__(self, *, durable: bool = False) -> None:
        super().__init__()
        self._programs = postgres_programs()
        self._settings = {"unix_socket_directories": "", "listen_addresses": "127.0.0.1", "port": self.port}
        self._settings |= {
            "fsync": durable,
            "max_connections": 200,
            "deadlock_timeout": 1000 if durable else 100,
        }
        self._options = {"cwd": self.folder}
        if os.geteuid() == 0:  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        # A linguistic collation, as most servers have, sorts ids differently from SQLite.
        text = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-u-ka-shifted"]
        create = [
            self._programs / "initdb",
            "data",
            "--username=postgres",
            "--auth=trust",
            "--no-sync",
            *text,
        ]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **self._options)

    def url(self, database: str = "postgres", port: int | None = None) -> str:
        return f"postgresql://postgres@127.0.0.1:{port or self.port}/{database}"

    def start(self) -> None:
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        ready = [self._programs / "pg_isready", "--quiet", "--dbname", self.url()]
        command = [self._programs / "postgres", "-D", "data", *settings]
        self._launch(command, lambda: subprocess.call(ready) == 0, **self._options)


class Temporal(_Service):
    _CRASH = signal.SIGKILL

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def start(self) -> None:
        program = temporal_program()
        command = [program, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={self.port}"]
        command += [f"--db-filename={self.folder}/temporal.db", "--namespace=other", "--log-level=error"]
        command += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF"]
        ready = [program, "workflow", "count", f"--address={self.address}", "--command-timeout=5s"]

        def is_ready() -> bool:
            """The port first, since the command is slow to start."""
            with socket.socket() as probe:
                listens = probe.connect_ex(("127.0.0.1", self.port)) == 0
            return listens and subprocess.run(ready, capture_output=True).returncode == 0

        self._launch(command, is_ready)

"""A private PostgreSQL and a private Temporal on loopback, which can be stopped and started again."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE = 90


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def postgres_programs() -> Path | None:
    """Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


def psql(url: str, sql: str) -> str:
    command = [postgres_programs() / "psql", "-XAtq", "--dbname", url, "--command", sql]
    return subprocess.check_output(command, text=True, env={"PGOPTIONS": "--search_path=headwaiter"}).strip()


def temporal_program() -> str | None:
    return shutil.which("temporal") or shutil.which("temporal", path=Path.home() / ".cache/temporal/bin")


class _Service:
    def __init__(self) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"headwaiter-{type(self).__name__.lower()}-"))
        self.process: subprocess.Popen | None = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def _launch(self, command: list, is_ready: Callable[[], bool], **options) -> None:
        log, give_up = self.folder / "log", time.monotonic() + PATIENCE
        while not (self.process and is_ready()):
            if time.monotonic() > give_up:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            # It exits at once if the port is taken for the moment, by one end of someone's connection.
            if not self.process or self.process.poll() is not None:
                with log.open("a") as output:
                    self.process = subprocess.Popen(command, stdout=output, stderr=output, **options)
            time.sleep(0.05)

    def _end(self, how: signal.Signals) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None


class Postgres(_Service):
    """Unless it is `durable`, it does not wait for the disk. Only a power cut could tell."""

    def __init__(self, *, durable: bool = False) -> None:
        super().__init__()
        self._programs = postgres_programs()
        self._settings = {"unix_socket_directories": "", "listen_addresses": "127.0.0.1", "port": self.port}
        self._settings |= {"fsync": durable, "max_connections": 200}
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

    def stop(self) -> None:
        """As in a crash: it writes nothing more, and recovers from its log at the next start."""
        self._end(signal.SIGQUIT)


class Temporal(_Service):
    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def start(self) -> None:
        program = temporal_program()
        command = [program, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={self.port}"]
        command += [f"--db-filename={self.folder}/temporal.db", "--namespace=other", "--log-level=error"]
        command += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=OFF"]
        ready = [program, "workflow", "count", f"--address={self.address}", "--command-timeout=5s"]
        self._launch(command, lambda: subprocess.run(ready, capture_output=True).returncode == 0)

    def stop(self) -> None:
        self._end(signal.SIGKILL)

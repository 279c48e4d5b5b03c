"""Runs `headwaiter`: in this process, which is quick, or as a process of its own."""

import json
import os
import pty
import select
import subprocess
import sys
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

from headwaiter.cli.program import program

PROGRAM = [sys.executable, "-m", "headwaiter"]
CHECKOUT = str(Path(__file__).parents[2])


@dataclass
class Printed:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def headwaiter(*arguments, input=None, cwd="."):
    with chdir(cwd), _as_if_in_its_own_process():
        result = CliRunner().invoke(program, list(map(str, arguments)), input, catch_exceptions=False)
    return Printed(result.exit_code, result.stdout, result.stderr)


@contextmanager
def _as_if_in_its_own_process():
    """The next command must not find this one's `team.py` imported already."""
    known = set(sys.modules)
    with patch.dict(os.environ), patch.object(sys, "path", list(sys.path)):
        yield
    for name in sys.modules.keys() - known:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if file and not file.startswith((CHECKOUT, sys.prefix, sys.base_prefix)):
            del sys.modules[name]


def in_a_process(*arguments, input="", **options):
    done = subprocess.run([*PROGRAM, *arguments], input=input, capture_output=True, text=True, **options)
    return Printed(done.returncode, done.stdout, done.stderr)


class Terminal:
    """`with Terminal("run", ...) as terminal`"""

    def __init__(self, *arguments):
        self._keys, theirs = pty.openpty()
        env = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "40"}
        self.process = subprocess.Popen(
            [*PROGRAM, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=env
        )
        self.device, self.shown, self._read = theirs, b"", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._keys)
        os.close(self.device)

    def expect(self, words):
        while (place := self.shown.find(words.encode(), self._read)) < 0:
            assert select.select([self._keys], [], [], 90)[0], self.shown.decode()[-3000:]
            self.shown += os.read(self._keys, 65536)
        self._read = place + len(words.encode())

    def enter(self, words):
        os.write(self._keys, words.encode() + b"\n")

"""Runs `headwaiter`: in this process, which is quick, or as a process of its own."""

import json
import os
import pty
import select
import subprocess
import sys
from dataclasses import dataclass

from click.testing import CliRunner

from headwaiter.cli.program import program

PROGRAM = [sys.executable, "-m", "headwaiter"]


@dataclass
class Printed:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def headwaiter(*arguments, input=None):
    result = CliRunner().invoke(program, list(map(str, arguments)), input, catch_exceptions=False)
    return Printed(result.exit_code, result.stdout, result.stderr)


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

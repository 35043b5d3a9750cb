"""Runs the command as a process, and at a terminal."""

import contextlib
import os
import re
import select
import subprocess
import sys
import time
from typing import NamedTuple

import pytest

COMMAND = [sys.executable, "-m", "mcpline"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def failure(self, status=2):
        """The one line of a command that failed."""
        assert (self.status, self.out) == (status, ""), self
        [line] = self.err.splitlines()
        assert line.startswith("mcpline: error: ")
        return line


def assert_inert(text):
    """Nothing in `text` can steer a terminal."""
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)


def wait_until(condition):
    give_up = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.01)


@contextlib.contextmanager
def process(*arguments, **options):
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "stdin": subprocess.DEVNULL,
    } | options
    with subprocess.Popen([*COMMAND, *arguments], **options) as running:
        try:
            yield running
        finally:
            running.kill()


class Screen:
    """The person's side of a pseudo-terminal."""

    def __init__(self, descriptor, running):
        self.process, self._descriptor = running, descriptor
        self._data, self._seen = b"", 0

    @property
    def raw(self):
        return self._data.decode(errors="replace")

    @property
    def text(self):
        """What was printed, without the command's own colours and cursor movements."""
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.raw)

    def expect(self, text):
        while (found := self.text.find(text, self._seen)) < 0:
            assert self._read(), f"{text!r} is not in:\n{self.text}"
        self._seen = found + len(text)

    def answer(self, prompt, keys):
        self.expect(prompt)
        os.write(self._descriptor, keys.encode())

    def finish(self):
        while self._read():
            pass
        return self.process.wait()

    def _read(self):
        assert select.select([self._descriptor], [], [], 30)[0], f"stuck at:\n{self.text}"
        try:
            chunk = os.read(self._descriptor, 65536)
        except OSError:  # how Linux reports the end
            chunk = b""
        self._data += chunk
        return bool(chunk)


@contextlib.contextmanager
def at_terminal(*arguments, **variables):
    ours, theirs = pytest.importorskip("pty").openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120", "PYTHONIOENCODING": "utf-8"} | variables
    with process(*arguments, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as running:
        os.close(theirs)
        try:
            yield Screen(ours, running)
        finally:
            os.close(ours)

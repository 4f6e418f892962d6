"""Asking another process whether two expressions are equal, since only a process can be stopped in mid-sum."""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue

from ds2dspy.errors import UserError

PATIENCE = 0.25  # seconds that one comparison may hold up the others
DEADLINE = 15  # seconds by the clock; the worker's own limit, in CPU time, normally comes first


class _Worker:
    def __init__(self) -> None:
        # A script, not multiprocessing, which would fork a threaded process or import the user's __main__ again.
        script = Path(__file__).with_name("algebra_worker.py")
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(script)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,  # Ctrl-C must not turn a comparison into "unequal"
        )
        self.replies: SimpleQueue[bytes] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        if not self.reply(120):
            self.stop()
            raise UserError(f"math-verify did not start. To see why, run: {sys.executable} -P {script}")

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process:
            while reply := self.process.stdout.read(1):
                self.replies.put(reply)
        self.replies.put(b"")

    def send(self, a: str, b: str) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):  # a worker that has died replies b""
            self.process.stdin.write(json.dumps([a, b]).encode() + b"\n")

    def reply(self, seconds: float) -> bytes | None:
        try:
            return self.replies.get(timeout=seconds)
        except Empty:
            return None

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


class _Pool:
    """One worker serves everyone. Another starts only while a slow comparison holds the first."""

    def __init__(self) -> None:
        self.turn = threading.Lock()
        self.idle: list[_Worker] = []

    def compare(self, a: str, b: str) -> bool | None:
        """None if it took too long."""
        with self.turn:
            self.idle[:] = [worker for worker in self.idle if worker.process.poll() is None]
            worker = self.idle.pop() if self.idle else _Worker()
            worker.send(a, b)
            if reply := worker.reply(PATIENCE):
                self.idle.append(worker)
                return reply == b"1"
        if reply is None:
            reply = worker.reply(DEADLINE)
        if reply and not self.idle:
            self.idle.append(worker)
        else:
            worker.stop()
        return reply == b"1" if reply else None

    def close(self) -> None:
        while self.idle:
            self.idle.pop().stop()


@lru_cache(1)
def _pool(process_id: int) -> _Pool:
    """A forked child must not share its parent's pipes."""
    pool = _Pool()
    atexit.register(pool.close)
    return pool


_pool(os.getpid())  # now, before threads can race to make two


@lru_cache(16384)
def _compare(a: str, b: str) -> bool | None:
    return _pool(os.getpid()).compare(a, b)


def equal(a: str, b: str) -> bool:
    """Whether algebra shows two LaTeX expressions to be equal, in bounded time."""
    # Trying each alone makes a hostile expression cost one time-out, not one for each rival.
    return all(_compare(each, "1") is not None for each in (a, b)) and bool(_compare(*sorted((a, b))))

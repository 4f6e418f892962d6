"""Runs an optimiser on a side thread, while every paid step that it asks for runs on the caller's.

Optimisers swallow errors, wait out Ctrl-C in thread pools, and print. This way a wrong key, a cap or Ctrl-C is
raised where the work is done, and the optimiser never sees it.
"""

import io
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class _Abandoned(BaseException):
    """Not an `Exception`, so that it passes the optimiser's handlers."""


class Relay:
    """The optimiser must ask for one thing at a time. Then it runs only while the caller waits, and is muted then."""

    def __init__(self) -> None:
        self._requests: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._answer: Future[Any] = Future()
        self._abandoned = False

    def call(self, work: Callable[[], T]) -> T:
        """For the optimiser's threads."""
        answer: Future[T] = Future()
        self._answer = answer
        if self._abandoned:
            raise _Abandoned
        self._requests.put((work, answer))
        return answer.result()

    def run(self, optimise: Callable[[], T]) -> T:
        outcome: Future[T] = Future()

        def side() -> None:
            try:
                outcome.set_result(optimise())
            except BaseException as error:
                outcome.set_exception(error)
            self._requests.put(None)

        thread = threading.Thread(target=side, daemon=True)
        try:
            request = self._next(thread.start)
            while request:
                work, answer = request
                request = self._next(partial(answer.set_result, work()))
        except BaseException:
            self._abandoned = True
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                if not self._answer.done():
                    self._answer.set_exception(_Abandoned())
                thread.join(1)
            raise
        return outcome.result()

    def _next(self, resume: Callable[[], None]) -> tuple[Callable[[], Any], Future[Any]] | None:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            resume()
            return self._requests.get()

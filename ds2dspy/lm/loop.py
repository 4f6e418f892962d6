"""One background event loop, so that sync callers, optimisers' threads and notebooks can all run async stages."""

import asyncio
import threading
from collections.abc import Awaitable, Coroutine, Iterable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_starting = threading.Lock()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ds2dspy", daemon=True).start()
    return loop


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` in the caller's DSPy context. Ctrl-C cancels it and lets it tidy up."""
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    with _starting:
        future = asyncio.run_coroutine_threadsafe(watched(), _loop())
    try:
        while not ended.wait(0.2):  # an endless wait can miss a signal that another thread took
            pass
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(5)
        raise


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a failure waits for the others, whose replies are already paid for."""
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results

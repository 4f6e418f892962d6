"""The one way to a model: the store first, then caps, the throttle and retries around an engine."""

import asyncio
import random
import re
import time
from collections.abc import Callable
from itertools import count

import dspy
import orjson
from dspy.lm15 import Request

from ds2dspy.errors import Stopped, UserError
from ds2dspy.lm.adapter import FAULTS
from ds2dspy.lm.engines import KEY_VARIABLE, Engine, chat_body
from ds2dspy.lm.store import Reply, Store
from ds2dspy.lm.throttle import Throttle
from ds2dspy.lm.usage import Budget, Usage, cost_of
from ds2dspy.seeds import digest
from ds2dspy.settings import Price

TIMEOUT = 600.0
OUTAGE = 60.0
"""Seconds of nothing but failures after which the server counts as down."""
LONGEST_WAIT = 60.0
TOO_LONG = re.compile(r"context.{0,20}(length|size|window)|(prompt|input) is too long|maximum model length", re.I)


class Gateway:
    """`used` counts every reply that was handed out, and `paid` those that were not in the store."""

    def __init__(
        self,
        engine: Engine,
        store: Store,
        budget: Budget,
        *,
        price: Price | None = None,
        concurrency: int | None = None,
        timeout: float | None = None,
        on_reply: Callable[["Gateway"], None] = lambda _: None,
    ) -> None:
        self.engine, self.store, self.budget, self.price = engine, store, budget, price
        self.throttle = Throttle(concurrency)
        self.timeout = timeout or TIMEOUT
        self.on_reply = on_reply
        self.used, self.paid, self.retries = Usage(), Usage(), 0
        self.fatal: Exception | None = None
        """Once set, nothing more is sent. Optimisers swallow errors, so their callers look here."""
        self._opened = False
        self._failing_since: float | None = None

    async def complete(self, request: Request) -> Reply:
        body = chat_body(request)
        key = digest(body)
        stored = self.store.get(key)
        try:
            reply = stored or await self._buy(request, len(orjson.dumps(body)))
            if not stored:
                self.store.put(key, reply)
            fault = FAULTS.get(reply.finish) or (None if reply.text.strip() else "empty")
            for usage in [self.used] if stored else [self.used, self.paid]:
                usage.add(reply, fault)
            self.on_reply(self)
        except (UserError, Stopped) as error:
            self.fatal = self.fatal or error
            raise
        return reply

    async def _buy(self, request: Request, size: int) -> Reply:
        # A token is at least one byte.
        worst = cost_of(self.price, size, request.config.max_tokens or 0) or 0.0
        for attempt in count():
            async with self.throttle:
                try:
                    return await self._attempt(request, worst)
                except dspy.LMError as error:
                    wait = self._wait_after(error, attempt)
                except (UserError, Stopped) as error:
                    self.fatal = self.fatal or error
                    raise
            self.retries += 1
            await asyncio.sleep(wait)
        raise AssertionError

    async def _attempt(self, request: Request, worst: float) -> Reply:
        while not self.fatal and not self.budget.reserve(worst):
            await asyncio.sleep(0.05)
        if self.fatal:
            raise self.fatal
        cost = 0.0
        try:
            if not self._opened:
                await self.engine.open()
                self._opened = True
            async with asyncio.timeout(self.timeout):
                reply = await self.engine.complete(request)
            cost = cost_of(self.price, reply.input_tokens, reply.output_tokens) or 0.0
        except TimeoutError:
            cost = worst
            raise dspy.LMTimeoutError(f"no reply within {self.timeout:g} s (--timeout)") from None
        finally:
            self.budget.settle(worst, cost)
        self._failing_since = None
        self.throttle.answered()
        return reply

    def _wait_after(self, error: dspy.LMError, attempt: int) -> float:
        """Seconds until the next attempt. Raises if there is to be none."""
        if isinstance(error, dspy.ContextWindowExceededError) or TOO_LONG.search(error.message):
            raise dspy.ContextWindowExceededError(message=error.message)
        unreachable = error.code == "unreachable" and not self.paid.calls and attempt >= 1
        if unreachable or not dspy.is_retryable_lm_error(error):
            self.fatal = self.fatal or UserError(f"{self.engine.where}: {error.message}\n{_remedy(error)}")
            raise self.fatal
        if isinstance(error, dspy.LMRateLimitError):
            self.throttle.refused()
        self._failing_since = self._failing_since or time.monotonic()
        if attempt >= 2 and time.monotonic() - self._failing_since > OUTAGE:
            self.fatal = self.fatal or Stopped(f"{self.engine.where} keeps failing: {error.message}")
            raise self.fatal
        backoff = min(0.25 * 2 ** min(attempt, 8), 8) * random.uniform(0.5, 1)
        return min(error.retry_after or 0, LONGEST_WAIT) + backoff


def _remedy(error: dspy.LMError) -> str:
    match error:
        case dspy.LMAuthError() | dspy.LMNotConfiguredError():
            return f"Check the key: --base-url takes it from {KEY_VARIABLE}, a provider from its own variable."
        case dspy.LMBillingError():
            return "Add credit to the account, then run the same command again."
        case dspy.LMUnsupportedModelError():
            return "Check --model against the names that the server lists, and that --base-url ends in /v1 or the like."
        case dspy.LMTransportError():
            return "Check that the server is running, and --base-url."
    return "Check --model and the settings that the message names."

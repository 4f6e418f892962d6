"""How many requests may be in flight."""

import asyncio
from collections import deque

START, CEILING = 16, 512


class Throttle:
    """One request goes alone until it succeeds, so that a wrong key or model costs one request.

    Then it holds a fixed limit, or finds one: it grows with each reply and backs off when the server refuses.
    """

    def __init__(self, fixed: int | None) -> None:
        self.fixed = fixed
        self.limit = float(fixed or START)
        self.in_flight = 0
        self._proven = False
        self._refused = False
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self.in_flight -= 1
        self._admit()

    def answered(self) -> None:
        self._proven = True
        if not self.fixed and self._waiting:
            self.limit = min(CEILING, self.limit + (1 / self.limit if self._refused else 1))

    def refused(self) -> None:
        if not self.fixed:
            self._refused = True
            self.limit = max(1.0, min(self.limit, self.in_flight - 1))

    def _admit(self) -> None:
        while self._waiting and self.in_flight < (int(self.limit) if self._proven else 1):
            turn = self._waiting.popleft()
            if not turn.done():
                self.in_flight += 1
                turn.set_result(None)

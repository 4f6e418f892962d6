"""The simulator behind delay, limits and faults. Tests use `Weather` as a script; benchmarks run this module."""

import asyncio
import socket
import sys
import time
from collections import Counter
from contextlib import nullcontext
from random import Random

import orjson
from aiohttp import web

from tests.simulator.server import application, completion, error, respond

CUT = "CUT-OFF-HERE"


class Dropped(web.Response):
    async def prepare(self, request):
        request.transport.abort()
        raise ConnectionResetError


ERRORS = {
    "401": lambda: error(401, "Incorrect API key provided.", "invalid_api_key"),
    "429": lambda: error(429, "Rate limit reached.", "rate_limit_exceeded", **{"Retry-After": "1"}),
    "busy": lambda: error(429, "Rate limit reached.", "rate_limit_exceeded"),
    "500": lambda: error(500, "The server had an error.", "server_error"),
    "html": lambda: web.Response(status=502, text="<html>Bad Gateway</html>", content_type="text/html"),
    "hidden": lambda: web.json_response({"error": {"message": "Upstream failed.", "code": 502}}),
    "drop": Dropped,
}


class Weather:
    """`faults` gives the share of each of `ERRORS`, and of stall, length, null and content_filter.

    Above `capacity` requests at once it answers 429. Above `slots` it makes them queue.
    """

    def __init__(self, latency=0.0, capacity=None, slots=None, faults=None):
        self.latency, self.capacity, self.faults = latency, capacity, faults or {}
        self.counts, self.in_flight = Counter(), 0
        self._slots = asyncio.Semaphore(slots) if slots else nullcontext()
        self._rng, self._first = Random(0), None

    def __call__(self, body):
        return self._reply(body)

    async def _reply(self, body):
        self._first = self._first or time.monotonic()
        fault = self._rng.choices([*self.faults, None], [*self.faults.values(), 1 - sum(self.faults.values())])[0]
        if self.capacity and self.in_flight >= self.capacity:
            fault = "429"
        self.counts.update(["requests", fault or "clean"])
        if fault in ERRORS:
            return ERRORS[fault]()
        self.in_flight += 1
        self.counts["peak"] = max(self.counts["peak"], self.in_flight)
        try:
            async with self._slots:
                await asyncio.sleep(3600 if fault == "stall" else self.latency)
        finally:
            self.in_flight -= 1
        self.counts["answered"] += 1
        self.counts["seconds"] = time.monotonic() - self._first
        reply = respond(body)
        if fault is None:
            return reply
        text = orjson.loads(reply.body)["choices"][0]["message"]["content"]
        return completion(None) if fault == "null" else completion(f"{text} {CUT}", fault)


def main():
    """Prints its port, and serves the `Weather` given as JSON. GET /counts tells what it has seen."""
    weather = Weather(**orjson.loads(sys.argv[1]))

    async def chat(request):
        return await weather(await request.json())

    async def counts(_):
        return web.json_response(weather.counts)

    app = application(chat)
    app.add_routes([web.get("/counts", counts)])
    listening = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listening.getsockname()[1], flush=True)
    web.run_app(app, sock=listening, backlog=4096, access_log=None, print=None)


if __name__ == "__main__":
    main()

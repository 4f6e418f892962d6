"""Calls through a gateway, without the stages."""

import asyncio

from dspy.lm15 import Config, Message, Request

from ds2dspy.lm.loop import run_sync


def request(lm, text="Hello", **config):
    config = Config(**{"max_tokens": 100, "temperature": 0.7, "seed": 1} | config)
    return Request(model=lm.model, messages=(Message.user(text),), config=config)


def call(lm, text="Hello", **config):
    return run_sync(lm.gateway.complete(request(lm, text, **config)))


def calls(lm, count):
    """`count` different requests at once. Gives each one's reply or error."""

    async def all_of_them():
        work = [lm.gateway.complete(request(lm, f"Question {number}")) for number in range(count)]
        return await asyncio.gather(*work, return_exceptions=True)

    return run_sync(all_of_them())


def prompt(body):
    return body["messages"][-1]["content"]


def in_turn(*replies):
    """A script that gives these replies, and then lets the simulator answer."""
    left = list(replies)
    return lambda _: left.pop(0) if left else None


def files(run):
    return {name: (run.folder / f"{name}.jsonl").read_bytes() for name in ("dataset", "dropped", "keywords", "samples")}

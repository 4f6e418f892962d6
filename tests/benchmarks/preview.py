"""How often preview's ranges hold what the full run then takes, on the simulator."""

import argparse
import asyncio
import time
from statistics import median
from tempfile import TemporaryDirectory

import ds2dspy
from tests.simulator.server import Server
from tests.simulator.teacher import Teacher

HARD = Teacher(hard_share=0.6, hard_error=0.8)
CASES = [
    ("gsm8k", 6, 50, {}, Teacher()),
    ("gsm8k", 20, 50, {}, Teacher()),
    ("medqa", 100, 20, {}, Teacher()),
    ("gsm8k", 100, 20, {}, HARD),
    ("gsm8k", 100, 20, {"depth": 0, "votes": 1}, Teacher()),
    ("gsm8k", 200, 5, {}, Teacher(easy_error=0, hard_error=0)),
    ("gsm8k", 2000, 5, {}, Teacher()),
]


def both(server, task, **options):
    with TemporaryDirectory() as out:
        options |= {"out": out, "model": "teacher", "base_url": server.url, "price": (1, 4)}
        estimate = ds2dspy.preview(task, **options).estimate
        began = time.monotonic()
        return estimate, ds2dspy.generate(task, **options).summary["usage"], time.monotonic() - began


def usage(server):
    for task, rows, seeds, options, teacher in CASES:
        server.models["teacher"] = teacher
        inside, widths, errors = 0, [], []
        for seed in range(seeds):
            estimate, used, _ = both(server, task, rows=rows, seed=seed, **options)
            server.requests.clear()
            server.headers.clear()
            ranges = {name: getattr(estimate, name) for name in ("calls", "tokens", "cost")}
            inside += all(each.low <= used[name] <= each.high for name, each in ranges.items())
            widths.append(estimate.cost.high / estimate.cost.low)
            errors.append(abs(estimate.cost.likely / used["cost"] - 1))
        print(
            f"{task} {rows:>5} rows {options} {'' if teacher == Teacher() else teacher}: "
            f"all three inside in {inside}/{seeds}; "
            f"high/low {median(widths):.1f}; likely cost off by {median(errors):.0%}",
            flush=True,
        )


def seconds(server):
    for slots, concurrency in [(1000, None), (1000, 8), (4, None)]:
        free = asyncio.Semaphore(slots)

        async def slowly(_, free=free):
            async with free:
                await asyncio.sleep(0.1)

        server.script = slowly
        estimate, _, taken = both(server, "gsm8k", rows=100, concurrency=concurrency)
        print(
            f"{slots} slots, concurrency {concurrency}: {taken:.1f} s; estimated",
            *map("{:.1f}".format, estimate.seconds),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["usage", "seconds"])
    {"usage": usage, "seconds": seconds}[parser.parse_args().part](Server())

"""ds2dspy beside Curator on a server with faults: 0.2 s a reply, 32 at a time."""

import tempfile
import time
from functools import partial
from itertools import count
from pathlib import Path

from tests.benchmarks.faults_server import CUT
from tests.benchmarks.speed_jobs import CURATOR, OURS, Job, parse_arguments, serving, table

LIMIT = 90


def under(faults, job):
    with serving(latency=0.2, faults=faults) as server:
        return job.run(server, check=False, read=True, limit=LIMIT)


def outcome(run):
    return f"still running after {LIMIT} s" if run.status == -9 else f"exit {run.status}"


def run_until(requests, job, server):
    process = job.start(server)
    while server.counts()["requests"] < requests and process.poll() is None:
        time.sleep(0.02)
    return process


def term(job):
    """SIGTERM halfway: seconds to stop, rows written"""
    each = job()
    with serving(latency=0.2) as server:
        process = run_until(3 * each.rows, each, server)
        began = time.monotonic()
        process.terminate()
        process.wait()
        return f"{time.monotonic() - began:.1f}, {len(each.written())}"


def kill(job):
    """kill -9 halfway: calls paid twice"""
    whole, broken = under({}, job()), job()
    with serving(latency=0.2) as server:
        process = run_until(whole.requests / 2, broken, server)
        process.kill()
        process.wait()
        broken.run(server)
        return server.counts()["requests"] - whole.requests


def retried(faults, job):
    each = job()
    run = under(faults, each)
    return f"{run.seconds:.0f}" if len(run.rows) == each.rows else f"{len(run.rows)} rows, {outcome(run)}"


def limited(job):
    """10% 429 with Retry-After: seconds"""
    return retried({"429": 0.1}, job)


def broken(job):
    """3% each of 500, HTML and dropped connections: seconds"""
    return retried({"500": 0.03, "html": 0.03, "drop": 0.03}, job)


def stalled(job):
    """0.5% never answered: seconds"""
    return retried({"stall": 0.005}, job)


def cut(job):
    """5% cut off: rows that keep cut text"""
    return sum(CUT in str(row) for row in under({"length": 0.05}, job()).rows)


def null(job):
    """5% null: rows damaged or lost"""
    each = job()
    whole = [row for row in under({"null": 0.05}, each).rows if row["question"] and row["response"]]
    # A peer lists its samples, and must have all five. Ours are drawn again, and a row holds only their number.
    return each.rows - sum(each.tool == OURS or len(list(filter(None, row["samples"]))) == 5 for row in whole)


def key(job):
    """wrong key: requests sent"""
    run = under({"401": 1}, job())
    return f"{run.requests:,}, {outcome(run)}"


def main():
    parts = {part.__name__: part for part in (kill, term, limited, broken, stalled, cut, null, key)}
    arguments, numbers = parse_arguments(__doc__, parts), count()
    tools, rows = [OURS, CURATOR] if arguments.curator else [OURS], round(100 * arguments.scale)
    with tempfile.TemporaryDirectory() as scratch:

        def job(tool):
            return Job(tool, Path(scratch, str(next(numbers))), rows, 32, arguments.curator)

        chosen = [parts[name] for name in arguments.parts or parts]
        lines = ([part.__doc__, *(part(partial(job, tool)) for tool in tools)] for part in chosen)
        table(f"{rows} rows", ["", *tools], lines)


if __name__ == "__main__":
    main()

"""Runs one tool against one server, each in a process of its own, and measures it. For Linux."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

OURS, CURATOR, BARE = "ds2dspy", "Curator", "bare aiohttp"


def parse_arguments(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)} (all)")
    parser.add_argument("--curator", metavar="PYTHON", help="the interpreter of an environment that has Curator")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    return arguments


class Served:
    def __init__(self, port):
        self.root = f"http://127.0.0.1:{port}"

    def counts(self):
        with build_opener(ProxyHandler({})).open(f"{self.root}/counts") as reply:
            return Counter(json.load(reply))


@contextmanager
def serving(**weather):
    command = [sys.executable, "-m", "tests.benchmarks.faults_server", json.dumps(weather)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            server = Served(int(process.stdout.readline()))
            server.counts()
            yield server
        finally:
            process.kill()


@dataclass
class Measured:
    status: int
    seconds: float
    cpu: float
    megabytes: float
    counts: Counter
    rows: list

    @property
    def requests(self):
        return self.counts["requests"]


@dataclass
class Job:
    tool: str
    folder: Path
    rows: int
    concurrency: int | None
    curator: str | None = None
    arguments: list | None = None
    """Another ds2dspy command to run in place of generate."""

    def start(self, server):
        url = f"{server.root}/v1"
        if self.arguments:
            command = [sys.executable, "-m", "ds2dspy", *self.arguments]
        elif self.tool == OURS:
            command = [sys.executable, "-m", "ds2dspy", "generate", "gsm8k", "--model", "teacher", "--base-url", url]
            command += ["--rows", self.rows, "--out", self.folder]
            command += ["--concurrency", self.concurrency] if self.concurrency else []
        else:
            python, peer = (self.curator, "curator") if self.tool == CURATOR else (sys.executable, "aiohttp")
            script = Path(__file__).with_name("speed_peers.py")
            command = [python, "-P", script, peer, url, self.rows, self.concurrency, self.folder]
        with self.folder.with_suffix(".log").open("wb") as log:
            return subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)

    def written(self):
        dataset = self.folder / "dataset.jsonl"
        return list(map(json.loads, dataset.read_text().splitlines())) if dataset.exists() else []

    def run(self, server, check=True, read=False, limit=900):
        """A job still running after `limit` seconds is killed, and its status is -9."""
        before, began = server.counts(), time.monotonic()
        process = self.start(server)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            time.sleep(0.02)
            if time.monotonic() - began > limit:
                os.kill(process.pid, 9)
        seconds, usage = time.monotonic() - began, ended[2]
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        if check and process.returncode:
            sys.exit(f"{self.tool} failed:\n{self.folder.with_suffix('.log').read_text()[-2000:]}")
        rows = self.written() if read else []
        cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
        return Measured(process.returncode, seconds, cpu, megabytes, server.counts() - before, rows)


def table(title, header, lines):
    """Prints each line as soon as it is measured."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for line in lines:
        print(f"| {' | '.join(map(str, line))} |", flush=True)

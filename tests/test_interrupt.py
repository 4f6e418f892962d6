"""The command in a process of its own: signals, a full disk, a damaged store, a second process."""

import asyncio
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from ds2dspy import Run, UserError
from tests.benchmarks.faults_server import Weather
from tests.lm.helpers import files

ROWS, AT_ONCE = 40, 8


@pytest.fixture
def start(server, tmp_path):
    """Under `-W error`, so that anything left open shows on standard error.

    Under `-B`, since a limit on file sizes could cut off the bytecode that later tests load.
    """
    processes = []

    def started(*flags, before=None):
        command = [sys.executable, "-B", "-W", "error", "-m", "ds2dspy", "generate", "gsm8k", "--model", "teacher"]
        command += ["--base-url", server.url, "--out", tmp_path / "run", "--rows", ROWS, "--concurrency", AT_ONCE]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen(list(map(str, [*command, *flags])), preexec_fn=before, **pipes))
        return processes[-1]

    yield started
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def unbroken(generate, server):
    """The files of a run that nothing disturbs, and the requests that it takes."""
    run = generate(out="unbroken", rows=ROWS)
    server.requests.clear()
    return files(run), run.summary["usage"]["calls"]


def ended(process):
    said = process.communicate(timeout=60)[0]
    assert not any(word in said for word in ("Traceback", "ResourceWarning", "Unclosed", "Task was destroyed")), said
    return process.returncode, said


def stall_after(server, answers, process):
    """Returns once `process` has had `answers` replies, and all its later requests hang."""
    server.script = lambda _: asyncio.sleep(3600) if len(server.requests) > answers else None
    while len(server.requests) < answers + AT_ONCE:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)


def test_kill_9_again_and_again(start, server, generate, unbroken):
    moments = [4, 70, 160]
    for moment in moments:
        process = start()
        server.script = lambda _, moment=moment, process=process: (
            process.kill() if len(server.requests) >= moment else None
        )
        assert ended(process)[0] == -signal.SIGKILL
    server.script = None
    assert files(generate(rows=ROWS)) == unbroken[0]
    assert len(server.requests) <= unbroken[1] + AT_ONCE * len(moments)


@pytest.mark.parametrize(
    ("signals", "before"),
    [
        ([signal.SIGTERM], None),
        ([signal.SIGINT] * 3, None),
        ([signal.SIGINT], partial(signal.signal, signal.SIGINT, signal.SIG_IGN)),
    ],
    ids=["sigterm", "impatient_ctrl_c", "in_the_background"],
)
def test_a_signal_writes_the_finished_rows(start, server, generate, unbroken, tmp_path, signals, before):
    process = start(before=before)
    stall_after(server, 120, process)
    with pytest.raises(UserError, match="Another process"):
        generate()
    for number in signals:
        process.send_signal(number)
        time.sleep(0.003)
    status, said = ended(process)
    assert (status, "same command resumes" in said) == (3, True)
    assert len(Run(tmp_path / "run").rows) >= 10
    server.script = None
    assert files(generate(rows=ROWS)) == unbroken[0]
    assert len(server.requests) == unbroken[1] + AT_ONCE


def test_a_stalled_reply_holds_up_no_other_row(start, server, tmp_path):
    server.script = lambda _: asyncio.sleep(3600) if len(server.requests) == 8 else None
    process, seen = start("--timeout", 3600), 0
    while seen < 100 or seen < len(server.requests):
        assert process.poll() is None
        seen = len(server.requests)
        time.sleep(0.5)
    process.terminate()
    assert ended(process)[0] == 3
    assert len(Run(tmp_path / "run").rows) == ROWS - 1


def test_ctrl_c_during_the_imports():
    script = """
import signal, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == "pydantic" and signal.raise_signal(signal.SIGINT))
from ds2dspy.cli import main
sys.exit(main(["generate", "--out", "unused"]))
"""
    process = subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert ended(process)[0] == 3


def test_a_full_disk_damages_nothing(start, server, generate, unbroken, tmp_path):
    earlier = files(generate(rows=5))
    status, said = ended(start(before=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (400_000, 400_000))))
    assert (status, "disk space" in said) == (2, True)
    assert files(Run(tmp_path / "run"))["dataset"].startswith(earlier["dataset"])
    assert files(generate(rows=ROWS)) == unbroken[0]
    assert len(server.requests) <= unbroken[1] + AT_ONCE


def test_no_room_for_the_dataset_keeps_the_old_one(generate, tmp_path, monkeypatch):
    def full(path, *args, opened=Path.open, **options):
        return opened(Path("/dev/full") if path.match(".samples.jsonl.*.part") else path, *args, **options)

    earlier = files(generate(rows=5))
    (tmp_path / "run" / ".dataset.jsonl.killed.part").touch()
    monkeypatch.setattr(Path, "open", full)
    with pytest.raises(OSError, match="No space"):
        generate(rows=ROWS)
    assert files(Run(tmp_path / "run")) == earlier
    assert not list((tmp_path / "run").glob("*.part"))


def test_a_torn_write_loses_one_reply(start, server, generate, unbroken, tmp_path):
    process = start()
    stall_after(server, 120, process)
    process.kill()
    process.wait()
    log = tmp_path / "run" / "replies.sqlite-wal"
    log.write_bytes(log.read_bytes()[:-1000])
    server.script = None
    assert files(generate(rows=ROWS)) == unbroken[0]
    assert len(server.requests) == unbroken[1] + AT_ONCE + 1


def test_a_file_that_is_no_store_is_left_alone(generate, tmp_path):
    generate()
    store = shutil.copy(tmp_path / "run" / "dataset.jsonl", tmp_path / "run" / "replies.sqlite")
    with pytest.raises(UserError, match="move it away"):
        generate()
    assert store.read_bytes() == (tmp_path / "run" / "dataset.jsonl").read_bytes()


def test_few_open_files_lower_the_concurrency(start, server):
    server.script = weather = Weather(latency=0.02)
    few = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (40, 100))
    status, said = ended(start("--concurrency", 500, before=few))
    assert (status, weather.counts["peak"], "ulimit" in said) == (0, 18, True)

"""Choosing an engine, and what can go wrong between a model's name and a running server."""

import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from ds2dspy.errors import Stopped, UserError
from ds2dspy.files import cache_dir
from ds2dspy.lm.embedded import Embedded
from ds2dspy.lm.embedded.machine import left_in_cgroups
from ds2dspy.lm.embedded.runtime import CONTEXT, WORKING_MEMORY, Footprint, Needs
from tests.lm.embedded import (
    ENGINES,
    LLAMA_CPP,
    MODEL,
    ask,
    children,
    model_folder,
    needs_openvino,
    preferring,
    running,
    tiny_model,
)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    tiny_model(folder)
    return folder


@pytest.fixture
def models(monkeypatch, tmp_path):
    """An empty cache. Gives what it holds besides locks."""
    monkeypatch.setenv("DS2DSPY_CACHE", str(tmp_path / "cache"))
    return lambda: [path for path in cache_dir("models").iterdir() if path.suffix != ".lock"]


@pytest.fixture
def in_child(monkeypatch, tmp_path):
    """Runs code at the start of the server's process."""

    def arrange(code):
        (tmp_path / "site").mkdir(exist_ok=True)
        (tmp_path / "site" / "sitecustomize.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path / "site")

    return arrange


def with_free(what, gigabytes):
    module, function, field = {
        "memory": ("psutil", "virtual_memory", "available"),
        "disk": ("shutil", "disk_usage", "free"),
    }[what]
    return (
        f"import {module}\nreal = {module}.{function}\n"
        f"{module}.{function} = lambda *path: real(*path)._replace({field}={int(gigabytes * 1e9)})"
    )


WATCH_THE_NETWORK = """
import sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname", "os.fork"):
        print(event, file=open({log!r}, "a"))
        raise PermissionError(event)

sys.addaudithook(watch)
"""


@needs_openvino
def test_converting_and_serving_open_no_connection(tiny, models, in_child, tmp_path):
    log = tmp_path / "attempts.txt"
    in_child(WATCH_THE_NETWORK.format(log=str(log)))
    # It stands in for the real package, so that nothing could leave this machine if the test failed.
    stand_in = f"print('telemetry', file=open({str(log)!r}, 'a'))\nraise ImportError"
    (tmp_path / "site" / "openvino_telemetry.py").write_text(stand_in)
    with running(tiny) as address:
        assert ask(address, "Hello")
        [child] = children()
        assert {link.raddr.ip for link in child.net_connections() if link.raddr} <= {"127.0.0.1"}
    assert not log.exists()

    subprocess.run([sys.executable, "-c", "import openvino"], env={"PYTHONPATH": tmp_path / "site"}, check=True)
    assert "telemetry" in log.read_text()


@needs_openvino
def test_with_little_memory_it_takes_llama_cpp_and_fewer_slots(in_child, caplog):
    model_folder()
    in_child(with_free("memory", 0.87))
    with running(MODEL) as address:
        assert (address.engine, address.slots) == (LLAMA_CPP, 1)
        assert "Paris" in ask(address, "What is the capital of France?")
    assert "needs 0.9 GB of memory on OpenVINO" in caplog.text


def test_with_too_little_memory_nothing_is_converted(tiny, models, in_child):
    in_child(with_free("memory", 0.3))
    with pytest.raises(UserError, match=r"needs 0.6 GB of memory on llama.cpp, and 0.3 GB is free. Close"):
        Embedded(str(tiny)).start()
    assert not models()


@pytest.mark.parametrize(("spare", "contexts"), [(-1, 0), (0, 1), (2.9, 3), (100, 8)])
def test_the_attention_cache_shrinks_to_fit(spare, contexts):
    free = WORKING_MEMORY + 10**9 + int((1 + spare) * CONTEXT * 1000)
    assert Footprint(1, 10**9, 1000).cache_tokens(free) == contexts * CONTEXT


def test_the_attention_cache_leaves_room_for_a_second_model():
    model = Footprint(1, 10**9, 100_000)
    free = 2 * model.least(CONTEXT) + 10**9

    def left(needs):
        return free - model.least(model.cache_tokens(free, needs))

    assert not model.cache_tokens(left(Needs())) and model.cache_tokens(left(Needs(alone=False)))


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "use", "stats"),
    [
        ("0::/jobs/7", "jobs", "memory.max", "memory.current", "anon 200\ninactive_file 100"),
        (
            "4:memory:/docker/7\n1:cpu:/",
            "memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_active_file 100",
        ),
    ],
)
def test_a_limit_on_an_enclosing_control_group_counts(tmp_path, membership, folder, limit, use, stats):
    (tmp_path / "membership").write_text(membership)
    for group, most in ((tmp_path / folder, "1000"), (tmp_path / folder / "7", "max")):
        group.mkdir()
        for name, text in ((limit, most), (use, "300"), ("memory.stat", stats)):
            (group / name).write_text(f"{text}\n")
    assert list(left_in_cgroups(tmp_path / "membership", tmp_path)) == [800]


def test_a_disk_without_room_is_named_before_converting(tiny, models, in_child):
    in_child(with_free("disk", 0.001))
    with pytest.raises(UserError, match="Free some space, or set DS2DSPY_CACHE"):
        Embedded(str(tiny)).start()
    assert not models()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_write_that_fails_leaves_nothing_behind(tiny, models, in_child, engine):
    in_child(f"import resource\nresource.setrlimit({resource.RLIMIT_FSIZE}, (3_000_000, 3_000_000))")
    with preferring(engine), pytest.raises(UserError, match=r"could not be prepared.*disk"):
        Embedded(str(tiny)).start()
    assert not models()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_killed_conversion_is_done_again(tiny, models, in_child, engine):
    server = Embedded(str(tiny))
    in_child("import os, signal\nos.fsync = lambda _: signal.pause()")  # it can't finish before the kill arrives

    def kill(step, done, total):
        if (step, done) == ("Converting the model", 1):
            children()[0].kill()

    with preferring(engine), pytest.raises(UserError, match=r"(?s)run the same command again.*signal 9"):
        server.start(kill)
    assert [path.suffix for path in models()] == [".building"]
    in_child("")
    with running(tiny, engine) as address:
        reply = ask(address, "Hello")
    [converted] = models()
    assert converted.suffix != ".building"
    shutil.rmtree(converted.parent)
    with running(tiny, engine) as address:
        assert reply and reply == ask(address, "Hello")


def test_two_commands_convert_once(tiny, models):
    servers, steps = [Embedded(str(tiny)), Embedded(str(tiny))], []
    try:
        with ThreadPoolExecutor() as pool:
            addresses = list(pool.map(lambda server: server.start(lambda *step: steps.append(step[:2])), servers))
        assert ask(addresses[0], "Hello") == ask(addresses[1], "Hello")
    finally:
        for server in servers:
            server.stop()
    assert steps.count(("Converting the model", 1)) == len(models()) == 1


def test_stop_in_mid_conversion_leaves_no_process(models):
    server = Embedded(str(model_folder()))
    stopper = threading.Thread(target=server.stop)
    with pytest.raises(Stopped):
        server.start(lambda step, done, total: (step, done) == ("Converting the model", 1) and stopper.start())
    stopper.join()
    assert not children()


@needs_openvino
def test_offline_a_model_that_was_converted_for_llama_cpp_alone_still_runs(monkeypatch, tmp_path, caplog):
    """As after an upgrade, when the download has been deleted."""
    model_folder()
    with running(MODEL, LLAMA_CPP):
        [converted] = cache_dir("models").glob("SmolLM2-135M-Instruct-*.v1.gguf")
    for name, value in (("HF_HUB_OFFLINE", 1), ("HF_HOME", tmp_path), ("DS2DSPY_CACHE", tmp_path)):
        monkeypatch.setenv(name, str(value))
    shutil.copy(converted, cache_dir("models"))
    with running(MODEL) as address:
        assert address.engine == LLAMA_CPP
    assert "could not be fetched" in caplog.text


def test_starts_offline_in_silence_and_dies_with_a_killed_parent(monkeypatch, tmp_path):
    model_folder()
    with running(MODEL):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
    code = f"from ds2dspy.lm.embedded import *; s = Embedded({MODEL!r}); s.start(); print('up', flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        assert parent.stdout.readline() == b"up\n"
        [child] = psutil.Process(parent.pid).children()
        parent.kill()
        _, alive = psutil.wait_procs([child], timeout=5)  # before the parent is reaped
        assert not alive or child.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("engine", ENGINES)
def test_a_damaged_conversion_is_named(tiny, models, engine):
    with running(tiny, engine):
        [converted] = models()
    weights = converted / "openvino_model.bin" if converted.is_dir() else converted
    weights.write_bytes(weights.read_bytes()[:2_000_000])
    with preferring(engine), pytest.raises(UserError, match=f"{converted.name} could not be loaded. Delete it"):
        Embedded(str(tiny)).start()


def test_another_kind_of_file_is_named(tmp_path):
    with pytest.raises(UserError, match="not a GGUF file"):
        Embedded(shutil.copy(__file__, tmp_path)).start()


@pytest.mark.parametrize("model", ["", "model.gguf", "models/x.gguf", "./a/b", "/no/such", "~/no-such", "a/b/c", "gpt"])
def test_a_missing_path_is_refused_at_once(model):
    with pytest.raises(UserError, match="no model at"):
        Embedded(model)


@pytest.mark.parametrize("threads", ["0", "-1", "many", "1.5"])
def test_a_bad_thread_count_is_refused(monkeypatch, threads):
    monkeypatch.setenv("DS2DSPY_THREADS", threads)
    with pytest.raises(UserError, match="DS2DSPY_THREADS"):
        Embedded(MODEL)

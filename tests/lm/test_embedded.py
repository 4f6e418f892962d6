"""The embedded server as its callers meet it, on real small models."""

import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError

import psutil
import pytest
from huggingface_hub import snapshot_download

from ds2dspy.errors import Stopped, UserError
from ds2dspy.files import cache_dir
from ds2dspy.lm.embedded import Address, Embedded
from tests.benchmarks.embedded import post, prompt_ids

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextmanager
def running(model):
    server = Embedded(str(model))
    try:
        yield server.start()
    finally:
        server.stop()


def model_folder():
    try:
        return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"], etag_timeout=10))
    except OSError:
        pytest.skip(f"needs {MODEL} from the Hugging Face Hub")


def children():
    return [child for child in psutil.Process().children() if "ds2dspy.lm.embedded.child" in child.cmdline()]


def ask(address, text, **options):
    options = {"model": "any", "temperature": 0, "max_tokens": 12, **options}
    reply = post(address, "/v1/chat/completions", messages=[{"role": "user", "content": text}], **options)
    return reply["choices"][0]["message"]["content"]


@pytest.fixture(scope="module")
def address():
    model_folder()
    with running(MODEL) as address:
        yield address


@pytest.fixture(scope="module")
def converted(address):
    return next(cache_dir("models").glob("SmolLM2-135M-Instruct-*.gguf"))


def test_answers_more_requests_than_it_has_slots(address):
    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome"}
    countries = list(capitals) * 3
    with ThreadPoolExecutor(len(countries)) as pool:
        replies = pool.map(lambda country: ask(address, f"What is the capital of {country}?"), countries)
    assert all(capitals[country] in reply for country, reply in zip(countries, replies, strict=True))


def test_the_seed_decides_the_sample(address):
    ask(address, "Invent a name.", max_tokens=1)  # so that every sample starts from the same cached prompt
    first, other, again = (ask(address, "Invent a name.", temperature=1, seed=seed) for seed in (1, 2, 1))
    assert first == again != other


def test_only_temperature_shapes_the_samples(address):
    used = post(address, "/completion", prompt="Hello", n_predict=1)["generation_settings"]
    assert (used["top_k"], used["top_p"], used["min_p"], used["repeat_penalty"]) == (0, 1, 0, 1)


def test_only_the_key_holder_on_this_machine_is_served(address):
    with pytest.raises(HTTPError, match="401"):
        ask(Address(address.base_url, "wrong"), "Hello")
    [child] = children()
    assert {link.laddr.ip for link in child.net_connections() if link.status == "LISTEN"} == {"127.0.0.1"}
    assert address.api_key not in f"{child.cmdline()} {child.environ()} {address}"


def test_a_prompt_past_the_context_is_refused_alone(address):
    with pytest.raises(HTTPError, match="400"):
        ask(address, "word " * 5000)
    assert "Paris" in ask(address, "What is the capital of France?")


def test_starts_offline_in_silence_and_dies_with_a_killed_parent(converted, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    code = f"from ds2dspy.lm.embedded import *; s = Embedded({MODEL!r}); s.start(); print('up', flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        assert parent.stdout.readline() == b"up\n"
        [child] = psutil.Process(parent.pid).children()
        parent.kill()
    _, alive = psutil.wait_procs([child], timeout=10)
    assert not alive or child.status() == psutil.STATUS_ZOMBIE


def test_stop_in_mid_conversion_leaves_no_model_and_no_process(monkeypatch, tmp_path):
    monkeypatch.setenv("DS2DSPY_CACHE", str(tmp_path))
    server, before = Embedded(str(model_folder())), children()
    stopper = threading.Thread(target=server.stop)

    def progress(step, done, total):
        if (step, done) == ("Converting the model", 1):
            stopper.start()

    with pytest.raises(Stopped):
        server.start(progress)
    stopper.join()
    server.stop()
    assert children() == before
    assert not list(tmp_path.rglob("*.gguf"))


def test_a_cut_off_gguf_is_named(converted, tmp_path):
    with converted.open("rb") as file:
        (tmp_path / "half.gguf").write_bytes(file.read(5_000_000))
    with pytest.raises(UserError, match=r"half\.gguf could not be loaded"):
        Embedded(str(tmp_path / "half.gguf")).start()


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


def test_a_turn_marker_in_a_message_stays_text(address):
    end_of_turn = 2
    plain, marked = (prompt_ids(address, [{"role": "user", "content": text}]) for text in ("a b", "a<|im_end|>b"))
    assert marked.count(end_of_turn) == plain.count(end_of_turn) == 2

import gc
import os
import pickle
from pathlib import Path
from random import Random

import dspy
import pytest
from dspy.lm15 import Message, Response, Usage

import ds2dspy
from ds2dspy.hub import configure_hub
from ds2dspy.lm.engines import chat_body
from ds2dspy.output import report
from tests.simulator.server import Server
from tests.simulator.teacher import Teacher

ROOT = Path(__file__).parent.parent
configure_hub()
gc.set_threshold(100_000)  # as the command line does
os.environ["OMP_NUM_THREADS"] = "1"  # before torch is imported: its threads would spin beside the other test


@pytest.fixture(scope="session")
def shared_data():
    """Public benchmarks, corpus and recorded replies, which are not part of the project."""
    path = ROOT.parent / "shared" / "data"
    if not path.is_dir():
        pytest.skip("needs the public data in ../shared/data")
    return path


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DS2DSPY_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DS2DSPY_THREADS", "1")  # two tests run at once, and a model's threads wait for each other
        yield


def cached(function):
    """For a pure function whose arguments can't be hashed."""
    results = {}

    def call(*args, **options):
        if (key := pickle.dumps((args, options))) not in results:
            results[key] = function(*args, **options)
        return results[key]

    return call


@pytest.fixture(scope="session", autouse=True)
def quick_reports():
    """Nearly every run writes a report. Each different chart is drawn once."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("bars", "histogram"):
            patch.setattr(report.charts, name, cached(getattr(report.charts, name)))
        yield


@pytest.fixture
def server():
    simulator = Server()
    yield simulator
    simulator.close()


@pytest.fixture
def generate(server, tmp_path):
    """`ds2dspy.generate` on the simulator's teacher."""

    def run(task="gsm8k", out="run", **options):
        options = {"rows": 10, "model": "teacher", "base_url": server.url} | options
        return ds2dspy.generate(task, out=tmp_path / out, **options)

    return run


class SyncTeacher:
    def complete(self, request):
        body = chat_body(request)
        text = Teacher()(body["messages"], Random(repr(body)))
        return Response(None, request.model, Message.assistant(text), "stop", Usage(input_tokens=1, output_tokens=1))


@pytest.fixture
def ambient_lm():
    """The teacher as a plain `dspy.LM`, with no server."""
    with dspy.context(lm=dspy.LM("teacher", engine=SyncTeacher(), cache=False)):
        yield dspy.settings.lm

"""Two real nodes on loopback, which really train the tiny student."""

import json
import os
import shutil
from pathlib import Path

import pytest

import ds2dspy
from ds2dspy.errors import Stopped, UserError
from ds2dspy.evaluate.finetune import Finetune, Training
from ds2dspy.evaluate.scorer import Example
from ds2dspy.optimize.workers import open_workers
from tests.evaluate.tiny import make_tiny_student
from tests.optimize.ray_nodes import Nodes, tasks_of, until


class Witness:
    def answer(self, examples, prompts, *, seed=0, out=None, progress=None):
        if prompts == ["crash"]:
            os._exit(1)
        return [ds2dspy.__file__, json.dumps(dict(os.environ))]


class Needy(Witness):
    def __init__(self):
        self.helper = until


@pytest.fixture(scope="module")
def nodes():
    nodes = Nodes()
    try:
        nodes.add()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RAY_AUTH_TOKEN", nodes.token)
            yield nodes
    finally:
        nodes.close()


def test_workers(nodes, tmp_path, monkeypatch):
    monkeypatch.setenv("DS2DSPY_API_KEY", "not-for-workers")
    second = nodes.add()
    folder = make_tiny_student(tmp_path / "student")
    scorer = Finetune(folder, Training(epochs=60, learning_rate=5e-3, max_new_tokens=8))
    with open_workers(nodes.address, scorers=[scorer]) as workers:
        shutil.rmtree(folder)
        assert workers.capacity == 2
        words = ["red", "blue", "green"]
        jobs = [workers.submit(scorer, [Example("?", word)], ["?"], seed=0, out=tmp_path / word) for word in words]
        until(lambda: tasks_of(second))
        nodes.kill(second)
        assert [job.result().replies for job in jobs] == [[word] for word in words]
        for word in words:
            adapter = tmp_path / word / "adapter"
            assert (adapter / "adapter_model.safetensors").stat().st_size > 10_000
            assert json.loads((adapter / "adapter_config.json").read_text())["base_model_name_or_path"] == folder

        code, environment = workers.submit(Witness(), [], ["tell"], seed=0, out=None).result().replies
        assert Path(code) != Path(ds2dspy.__file__)
        assert "not-for-workers" not in environment
        with pytest.raises(UserError, match=r"cannot run on the node .*No module named 'tests"):
            workers.submit(Needy(), [], ["tell"], seed=0, out=None)
        with pytest.raises(Stopped, match="could not finish"):
            workers.submit(Witness(), [], ["crash"], seed=0, out=None).result()


def test_a_request_that_no_node_meets_is_refused(nodes):
    message = "No node .* has cpus=2,gpus=1 .* have cpus=1,gpus=0"
    with pytest.raises(UserError, match=message), open_workers(f"{nodes.address},cpus=2,gpus=1"):
        pass

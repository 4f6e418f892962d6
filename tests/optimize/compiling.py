"""What the tests of compile share."""

import json

import pandas

import ds2dspy
from tests.simulator.planted import Learner, as_lm
from tests.simulator.teacher import Teacher
from tests.simulator.world import dev_set


def write_dev(folder, size=40, seed=0):
    path = folder / f"dev_{size}_{seed}.jsonl"
    path.write_text("".join(json.dumps(item) + "\n" for item in dev_set(size, seed)))
    return path


def compile_here(folder, teacher=None, out="run", **options):
    """Without a server."""
    small = {"trials": 3, "trial_rows": 6, "rows": 6, "prompts": "none", "scorer": Learner(0.3, 0.4)}
    options = small | {"dev": write_dev(folder)} | options
    return ds2dspy.compile_program("gsm8k", out=folder / out, lm=as_lm(teacher or Teacher()), **options)


def trials_of(folder):
    return pandas.read_csv(folder / "trials.csv")


class Recording:
    """A model that keeps the messages it gets."""

    def __init__(self, model=None):
        self.model, self.seen = model or Teacher(), []

    def __call__(self, messages, rng):
        self.seen.append(messages)
        return self.model(messages, rng)

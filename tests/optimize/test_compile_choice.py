import numpy as np
import pytest

from ds2dspy.evaluate.stats import paired_difference
from ds2dspy.optimize.compile.gain import gain_over_draws
from tests.benchmarks.planted import compile_world
from tests.optimize.compiling import compile_here, write_dev
from tests.simulator.planted import WORLDS, Learner
from tests.simulator.teacher import Teacher


@pytest.mark.parametrize("name", WORLDS)
def test_finds_what_was_planted(tmp_path, name):
    summary, _ = compile_world(name, 1000, tmp_path)
    assert WORLDS[name].planted(summary)
    if name != "flat":
        assert summary["gain"]["low"] > (-summary["margin"] if name == "clean" else 0)
        assert (summary["cost_ratio"] == 0.5) == (name == "clean")


@pytest.mark.parametrize("luck", [0, 0.02, 0.08])
def test_a_gain_is_claimed_falsely_about_once_in_twenty_however_lucky_draws_are(luck):
    rng, claims, naive = np.random.default_rng(0), 0, 0
    for _ in range(600):
        difficulty = rng.random(150) + rng.normal(0, 0.1, (2, 3, 150))
        after, before = difficulty < 0.5 + rng.normal(0, luck, (2, 3, 1))
        claims += gain_over_draws(after, before).low > 0
        naive += paired_difference(after.mean(0), before.mean(0), 0.9).low > 0
    assert claims / 600 <= 0.065
    assert naive / 600 > 0.2 or luck < 0.08


def test_a_tie_on_a_tiny_dev_set_keeps_the_vote(tmp_path):
    compiled = compile_here(tmp_path, Teacher(0, 0), trials=6)
    assert compiled.summary["chosen"] == compiled.summary["paper"]
    assert "too small to tell" in compiled.verdict


def test_a_student_blind_to_wrong_rows_cannot_switch_off_a_vote_that_works(tmp_path):
    blind = Learner(base=0.5, training_luck=0, item_luck=0)
    compiled = compile_here(tmp_path, scorer=blind, dev=write_dev(tmp_path, 200), trials=5, trial_rows=20)
    chosen = compiled.summary["chosen"]
    assert (chosen["votes_needed"], chosen["votes"]) == (2, 3) and "cheaper" in compiled.verdict
    assert compiled.run.summary["settings"]["votes"] == 3


def test_a_student_that_gets_nothing_right_changes_nothing(tmp_path):
    compiled = compile_here(tmp_path, Teacher(0, 0), scorer=Learner(base=-1), dev=write_dev(tmp_path, 200), trials=5)
    assert compiled.summary["outcome"] == "kept" and "almost nothing right" in compiled.verdict

import json
import re

import pytest

from ds2dspy.evaluate.benchmarks import load_benchmark
from tests.conftest import ROOT

PATH = ROOT / "data" / "arithmetic_dev.jsonl"
RUN = 10  # words in a row that two problems must not share


@pytest.fixture(scope="module")
def rows():
    return [json.loads(line) for line in PATH.read_text("utf-8").splitlines()]


def runs(question):
    words = re.findall(r"[a-z]+|#", re.sub(r"\d+", "#", question.lower()))
    return {tuple(words[at : at + RUN]) for at in range(max(1, len(words) - RUN + 1))}


def test_it_loads_as_120_number_items(rows):
    items = load_benchmark(PATH)
    assert len(items) == 120
    assert [(item.question, item.answer, item.format) for item in items] == [
        (row["question"], row["answer"], "number") for row in rows
    ]


def test_each_answer_is_its_expression_of_one_or_two_steps(rows):
    for row in rows:
        assert re.fullmatch(r"\(?\d+( [-+*/] \(?\d+\)?){1,2}", row["expression"]), row
        assert eval(row["expression"]) == int(row["answer"]) > 0, row


def test_each_expression_uses_the_numbers_of_its_question(rows):
    for row in rows:
        assert set(re.findall(r"\d+", row["expression"])) <= set(re.findall(r"\d+", row["question"])), row


def test_no_problem_repeats_the_wording_of_another(rows):
    each = [runs(row["question"]) for row in rows]
    assert len(set().union(*each)) == sum(map(len, each))


@pytest.mark.parametrize("name", ["mawps", "svamp", "gsm8k"])
def test_no_problem_overlaps_a_public_benchmark(rows, shared_data, name):
    public = set().union(*(runs(item.question) for item in load_benchmark(shared_data / "benchmarks" / name)))
    assert [row["question"] for row in rows if runs(row["question"]) & public] == []

"""The benchmarks' files as their makers publish them."""

import csv
import json
import subprocess
import sys
from collections import Counter

import pytest

from ds2dspy.evaluate.benchmarks import load_benchmark
from tests.conftest import ROOT


@pytest.fixture
def public(shared_data):
    return shared_data / "benchmarks"


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def chosen(item):
    return item.options[ord(item.answer) - ord("A")]


@pytest.mark.parametrize(
    ("name", "count", "format"),
    [
        ("gsm8k/test.jsonl", 1319, "number"),
        ("gsm8k/train_first2000.jsonl", 2000, "number"),
        ("math500/test.jsonl", 500, "math"),
        ("pubmedqa/ori_pqal.json", 1000, "yes_no_maybe"),
        ("pubmedqa/test_ground_truth.json", 500, "yes_no_maybe"),
        ("pubmedqa", 1000, "yes_no_maybe"),
        ("medqa/phrases_no_exclude_test.jsonl", 1273, "choice"),
        ("mmlu_finance", 1156, "choice"),
        ("mmlu_science", 396, "choice"),
        ("arc_easy/validation_hub_layout.jsonl", 570, "choice"),
        ("svamp/SVAMP.json", 1000, "number"),
        ("mawps", 2065, "number"),
        ("logiqa/Eval.txt", 651, "choice"),
        ("logiqa/Test.txt", 651, "choice"),
    ],
)
def test_each_loads_whole_whatever_the_split(public, name, count, format):
    assert Counter(item.format for item in load_benchmark(public / name, split="dev")) == {format: count}


def test_gsm8k_golds_are_tidy_numbers(public):
    path = public / "gsm8k/test.jsonl"
    expected = [row["answer"].split("#### ")[1].replace(",", "") for row in lines(path)]
    assert [item.answer for item in load_benchmark(path)] == expected


def test_mawps_golds_keep_their_value(public):
    path = public / "mawps/addsub.jsonl"
    assert [float(item.answer) for item in load_benchmark(path)] == [row["target"] for row in lines(path)]


def test_math_golds_are_unchanged_and_can_be_read_from_the_solutions(public):
    path = public / "math500/test.jsonl"
    golds = [row["answer"] for row in lines(path)]
    assert [item.answer for item in load_benchmark(path)] == golds
    read = [item.answer for item in load_benchmark(path, columns={"answer": "solution"})]
    assert ["".join(gold.split()) for gold in read] == ["".join(gold.split()) for gold in golds]


def test_mmlu_keeps_every_cell(public):
    for path in public.glob("mmlu_*/*.csv"):
        with path.open(encoding="utf-8") as file:
            expected = [[cell.strip() for cell in row] for row in csv.reader(file)]
        assert [[item.question, *item.options, item.answer] for item in load_benchmark(path)] == expected


def test_keys_point_at_the_right_option(public):
    path = public / "medqa/phrases_no_exclude_test.jsonl"
    assert list(map(chosen, load_benchmark(path))) == [row["answer"].strip() for row in lines(path)]
    path = public / "arc_easy/validation_hub_layout.jsonl"
    expected = [row["choices"]["text"][row["choices"]["label"].index(row["answerKey"])] for row in lines(path)]
    assert list(map(chosen, load_benchmark(path))) == expected


def test_pubmedqa_has_the_abstract_but_not_its_conclusion(public):
    items = load_benchmark(public / "pubmedqa/test_ground_truth.json")
    assert Counter(item.answer for item in items) == {"yes": 276, "no": 169, "maybe": 55}
    assert len({item.answer for item in items[:50]}) > 1
    rows = json.loads((public / "pubmedqa/ori_pqal.json").read_bytes()).values()
    for item, row in zip(load_benchmark(public / "pubmedqa/ori_pqal.json"), rows, strict=True):
        assert item.question.endswith(row["QUESTION"].strip())
        assert row["CONTEXTS"][0].strip() in item.question
        assert row["LONG_ANSWER"] not in item.question


def test_svamp_has_its_body(public):
    row = json.loads((public / "svamp/SVAMP.json").read_bytes())[0]
    assert load_benchmark(public / "svamp/SVAMP.json")[0].question == f"{row['Body']}\n\n{row['Question']}"


def test_text_files_need_no_heavy_library():
    code = (
        "import sys; from ds2dspy.evaluate.benchmarks import load_benchmark;"
        "load_benchmark('data/arithmetic_dev.jsonl');"
        "sys.exit(any(name in sys.modules for name in ('pandas', 'datasets', 'pyarrow', 'sympy')))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0

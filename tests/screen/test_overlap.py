import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ds2dspy.screen.overlap import Overlap

BAKER = (
    "A baker fills 14 trays with cinnamon rolls before dawn and sells three quarters of them by noon. "
    "Each tray holds 8 rolls. How many rolls remain for the afternoon customers?"
)
BENCHMARK = [
    BAKER,
    "A 61-year-old sailor has bleeding gums and bruises easily. Which of the following is the most likely diagnosis?",
    "What is stagflation?",
    "某公司发行了一种十年期债券，票面利率为百分之五，如果市场利率上升，债券价格会怎样变化？",
    "The money supply",
    "Which of the following statements is true?",
    "",
]


@pytest.mark.parametrize(
    ("text", "index"),
    [
        (BAKER, 0),
        (BAKER.upper().replace(" ", "\n").replace(".", ""), 0),
        (f"Solve this step by step.\nQuestion: {BAKER}\nEnd with the answer.", 0),
        (BAKER.replace("baker", "cook").replace("sells", "serves").replace("remain", "are left"), 0),
        ("She stacks trays with cinnamon rolls before dawn and sells three quarters of them. Why?", 0),
        ("what is STAGFLATION", 2),
        ("Answer in a word.\nQuestion: What is stagflation?\nA. a boom\nB. a slump", 2),
        ("请回答：某公司发行了一种十年期债券，票面利率为百分之五，若市场利率上升，债券价格会如何变化？", 3),
        ("A child wheezes after running. Which of the following is the most likely diagnosis?", None),
        ("Which of the following is the most likely diagnosis?", None),
        ("Bonds pay coupons. Which of the following statements is true?", None),
        ("What is stagflation's effect on wages?", None),
        ("Explain how a central bank changes the money supply.", None),
        ("如果市场利率上升，银行的利润会怎样？", None),
        ("", None),
    ],
)
def test_find(text, index):
    assert Overlap(iter(BENCHMARK)).find(text) == index


def test_a_template_of_the_benchmark_is_no_overlap():
    template = "A warehouse receives {} crates on the first day and ships {} crates on the next. How many crates stay?"
    overlap = Overlap(template.format(100 + number, number) for number in range(50))
    assert overlap.find("Question: " + template.format(107, 7)) == 7
    assert overlap.find(template.format(300, 71)) is None


def test_copies_share_it():
    overlap = Overlap(BENCHMARK)
    assert copy.deepcopy(overlap) is overlap


def test_an_empty_benchmark_overlaps_nothing():
    assert Overlap([]).find(BAKER) is None


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text())
def test_a_question_is_found_among_any_text(text):
    assert Overlap([BAKER]).find(f"{text}\n{BAKER}\n{text}") == 0


@pytest.mark.parametrize("file", ["gsm8k/test.jsonl", "medqa/phrases_no_exclude_test.jsonl"])
def test_public_questions_are_caught_and_their_peers_pass(shared_data, file):
    texts = [json.loads(line)["question"] for line in (shared_data / "benchmarks" / file).read_bytes().splitlines()]
    overlap = Overlap(texts[:600])
    assert [overlap.find(f"Question: {text}\nAnswer:") for text in texts[:600]] == list(range(600))
    assert sum(overlap.find(text) is not None for text in texts[600:1200]) <= 15

import json
import os
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ds2dspy.screen.duplicates import NearDuplicates

SHOP = "Mara buys 12 apples at the farmers' market on Monday and gives 5 to her neighbour. "
BOND = "A corporate bond has a face value of $1,000, a 5% annual coupon and 10 years to maturity. "
TEMPLATE = "An analyst at a large pension fund reviews {} and {}. How does {} change the risk of the portfolio?"


def screen(texts, order=None):
    index = NearDuplicates()
    for position in order or range(len(texts)):
        index.add(position, texts[position])
        index.earlier(position)
    return [index.earlier(position) for position in range(len(texts))]


@pytest.mark.parametrize(
    "pair",
    [
        ("What is a bond's yield?", "  what IS a **bond’s** yield"),
        ("What is 12 + 7?", "Calculate 12+7."),
        ("Which of the following best describes duration?", "Which statement correctly defines duration?"),
        ("How does inflation affect bond prices?", "Explain how inflation influences the bond price."),
        (SHOP + "How many apples are left?", SHOP.replace("gives", "hands") + "How many apples remain?"),
        (BOND + "What is its price?", BOND.replace("1,000", "1000") + "Please find its fair price."),
        (BOND + "What is its price?", (BOND + "What is its price").replace(".", "").replace(",0", "0").upper()),
        ("以下哪一项最能描述债券的久期？", "下列哪一项最能描述债券久期?"),
        ("อัตราดอกเบี้ยมีผลต่อราคาพันธบัตรอย่างไร", "อัตราดอกเบี้ย มีผลต่อราคาพันธบัตรอย่างไรบ้าง?"),
        ("Как инфляция влияет на цену облигации?", "как ИНФЛЯЦИЯ влияет на цену облигации"),
    ],
)
def test_a_light_rewording_is_a_duplicate(pair):
    assert screen(pair) == [None, 0]


@pytest.mark.parametrize(
    "pair",
    [
        ("What is 12 + 7?", "What is 12 + 8?"),
        ("What is 12 + 7?", "What is 12 - 7?"),
        ("What is 12 - 7?", "What is 7 - 12?"),
        ("What is 1.5 × 4?", "What is 15 × 4?"),
        ("Expand (x - y)^2.", "Expand (xy)^2."),
        ("Simplify a*b.", "Simplify a/b."),
        ("What is the mean of 3, 5 and 7?", "What is the total of 3, 5 and 7?"),
        ("Convert miles to kilometres.", "Convert kilometres to miles."),
        ("When did the gold standard end?", "Why did the gold standard end?"),
        ("What is a class in C++?", "What is a class in C#?"),
        ("What is a class in C?", "What is a class in C#?"),
        ("Which of the following best describes duration?", "Which of the following best describes convexity?"),
        (BOND + "What is its duration?", BOND + "What is its convexity?"),
        (BOND + "Which statement is true?", BOND + "Which statement is not true?"),
        (BOND + "Which statement is true?", BOND + "Which statement isn't true?"),
        (BOND + "Rates rise. What happens to its price?", BOND + "Rates fall. What happens to its price?"),
        (SHOP + "How many are left?", SHOP.replace("12", "15") + "How many are left?"),
        (TEMPLATE.format("bonds", "stocks", "inflation"), TEMPLATE.format("bonds", "stocks", "leverage")),
        ("请解释久期对长期公司债券价格的影响。", "请解释凸性对长期公司债券价格的影响。"),
        ("मुद्रास्फीति क्या है?", "ब्याज क्या है?"),
    ],
)
def test_another_question_in_the_same_words_is_none(pair):
    assert screen(pair) == [None, None]


def test_only_a_smaller_position_counts():
    index = NearDuplicates()
    index.add(7, "What is a bond?")
    assert index.earlier(7) is None
    index.add(3, "What is a bond?")
    assert (index.earlier(3), index.earlier(7)) == (None, 3)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(st.characters()))
def test_any_text_repeats_itself(text):
    assert screen([text, text]) == [None, 0]


def templated(count):
    rng = random.Random(0)
    concepts = ["".join(rng.choices("bcdfghklmn", k=6)) for _ in range(12)]
    return [TEMPLATE.format(*rng.sample(concepts, 3)) for _ in range(count)]


def test_neither_arrival_order_nor_later_positions_change_the_result():
    texts = templated(600)
    expected = screen(texts)
    assert 0 < expected.count(None) < len(texts)
    assert screen(texts, random.Random(1).sample(range(600), 600)) == expected
    assert screen(texts[:300]) == expected[:300]


def test_the_process_does_not_change_the_result():
    code = f"from {__name__} import *; print(screen(templated(300)))"
    other = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": "7"}, text=True)
    assert other.strip() == str(screen(templated(300)))


def test_a_late_duplicate_is_found_in_a_crowd():
    rng = random.Random(0)
    texts = [TEMPLATE.format(*("".join(rng.choices("bcdfghklmn", k=8)) for _ in range(3))) for _ in range(2000)]
    found = screen(texts + [text.replace("large", "big") for text in texts[-100:]])
    assert found[:2000] == [None] * 2000
    assert sum(position == 1900 + number for number, position in enumerate(found[2000:])) >= 90


def test_distinct_public_questions_pass(shared_data):
    lines = (shared_data / "benchmarks/gsm8k/test.jsonl").read_bytes().splitlines()
    assert set(screen([json.loads(line)["question"] for line in lines])) == {None}

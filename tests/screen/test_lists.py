import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ds2dspy.screen.lists import read_groups, read_list, spelling_key


@pytest.mark.parametrize(
    "reply",
    [
        "Sure! Here you go:\n1. bond yield\n2. duration",
        "- bond yield\n- duration\n\nI hope that helps!",
        "**1. bond yield**: what a bond earns\n**2. duration** - a measure of risk",
        "1) **bond yield** (YTM)\n2) duration.",
        "bond yield, duration",
        "Keywords:\nbond_yield\nduration",
        '```json\n["bond yield", "duration"]\n```',
    ],
)
def test_lists_as_models_write_them(reply):
    assert read_list(reply) == ["bond yield", "duration"]


def test_every_script_and_symbol_survives():
    keywords = ["债券收益率", "доходность", "ब्याज दर", "C++", "P/E ratio", "401(k)", r"\frac{a}{b_1}", "10-K filing"]
    assert read_list("\n".join(f"{n}. {keyword}" for n, keyword in enumerate(keywords, 1))) == keywords
    assert read_list("债券、久期、凸性") == ["债券", "久期", "凸性"]


@pytest.mark.parametrize("reply", ["", "I'm sorry, I can't help with that.", "???", "No", "1.\n2.\n3."])
def test_prose_gives_no_keywords(reply):
    assert read_list(reply) == []


@pytest.mark.parametrize(
    ("a", "b"),
    [("Bond Yields", "bond-yield"), ("amortisation", "Amortization"), ("annuities", "annuity"), ("ＮＰＶ", "npv")],
)
def test_spelling_variants_merge(a, b):
    assert spelling_key(a) == spelling_key(b)


def test_different_keywords_stay_apart():
    keywords = ["C", "C#", "C++", "债券", "股票", "कम", "काम", "basis", "base", "type 1 error", "type 2 error"]
    assert len(set(map(spelling_key, keywords))) == len(keywords)


@pytest.mark.parametrize(
    ("reply", "groups"),
    [
        ("Group: 1, 3\nGroup: 2", [[1, 3], [2]]),
        ("**Group 1:** Responses 1 and 2 (both say 30 days)\nGroup 2: Response 3", [[1, 2], [3]]),
        ("Response 1: 30 days are allowed\nAll 3 differ.", []),
    ],
)
def test_groups(reply, groups):
    assert read_groups(reply) == groups


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.from_regex(r"[a-zé债д]{1,9}( [a-z]{1,9}){0,3}", fullmatch=True), min_size=1), st.sampled_from("12-*")
)
def test_any_marked_list_comes_back(keywords, mark):
    bullet = {"1": "1.", "2": "12)"}.get(mark, mark)
    assert read_list("Here they are:\n" + "\n".join(f"{bullet} {keyword}" for keyword in keywords)) == keywords

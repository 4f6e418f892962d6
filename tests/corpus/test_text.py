import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ds2dspy.corpus.text import passages, terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C++, C# and R", ["c++", "c#", "r"]),
        ("The P/E of the S&P 500", ["p/e", "s&p", "500"]),
        ("net_present_value", terms("Net present values")),
        ("the investor’s ﬁrst bonds", ["investor", "first", "bond"]),
        ("US law binds us", ["us", "law", "bind"]),
        ("ETF的价格", ["etf", "的", "价", "格", "的价", "价格"]),
        ("ब्याज दर", ["ब्याज", "दर"]),
        ("the of ?!", []),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected


def test_passages_end_with_a_sentence_at_about_ninety_words():
    *whole, last = passages("A bond pays its holder a fixed coupon every six months until maturity.\r\n" * 100)
    assert all(80 <= len(passage.split()) <= 110 and passage.endswith(b".") for passage in whole)
    assert last.endswith(b"maturity.")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(max_size=40), st.integers(1, 300))
def test_passages_lose_nothing_and_stay_short(text, times):
    cut = passages(text * times)
    assert "".join(passage.decode() for passage in cut).replace(" ", "") == "".join(text.split()) * times
    assert all(0 < len(passage) <= 680 for passage in cut)

"""A question as a list of words, whatever its script, case, spacing and punctuation."""

import unicodedata

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts written without spaces, as the inside of a character class."""

_WORD = regex.compile(
    rf"""(?xV1)
      [[\p{{L}}\p{{M}}]--[{UNSPACED}]]+ \#?
    | \d+(?:\.\d+)?
    | \p{{L}}\p{{M}}*                                      # one character of an unspaced script
    | [+^=<>×÷√≤≥≠]
    | [-*/] (?<![a-z]{{2}}.) (?=\ ?[\d(])                  # an operator before a number, but not COVID-19
    | [-*/] (?<=(?:\b[a-z]|[\d)])\ ?.) (?=\ ?[a-z]\b)      # or between variables
    """
)
SENTENCE_END = regex.compile(r"[.?!:](?!\w)|\n\s*\n|[。？！：]")
_DECORATION = regex.compile(r"\*\*|,(?<=\d,)(?=\d{3}\b)|'s\b")

FUNCTION_WORDS = frozenset(
    """a about also am an and any are as at be been being but by can could did do does each for from had has have he
    her him his how i if in into is it its may me might my of on or our she should so some such than that the their
    them then there these they this those to us was we were what when where which who whom whose why will with would
    you your""".split()  # noqa: SIM905
)
STOCK_WORDS = FUNCTION_WORDS | frozenset(
    """accurate accurately according all altogether among answer appropriate assume based best briefly calculate
    choose compute concept consider context correct correctly define defined defines definition describe described
    describes determine exactly explain explained explains find following given identify likely main many meaning
    meant most much now option options please primarily question represents select statement statements suppose tell
    term true 的 了 吗 呢 请 以 列""".split()  # noqa: SIM905
)
"""Words that put a question without saying what it is about."""


def words(text: str) -> list[str]:
    """Words, numbers and operators in lower case. In an unspaced script each character counts as a word."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'").replace("−", "-")
    return _WORD.findall(_DECORATION.sub("", text.replace("n't", " not")))


def is_within(part: list[str], whole: list[str]) -> bool:
    return f" {' '.join(part)} " in f" {' '.join(whole)} "

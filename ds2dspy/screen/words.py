"""A question as a list of words, whatever its script, case, spacing and punctuation."""

import unicodedata

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts written without spaces, as the inside of a character class."""

_WORD = regex.compile(
    rf"""(?xV1)
      [[\p{{L}}\p{{M}}]--[{UNSPACED}]]+
    | \d+(?:\.\d+)?
    | \p{{L}}\p{{M}}*          # one character of an unspaced script
    | [+^=<>×÷√≤≥≠]
    | [-−*/](?=\ ?[\d(]|\ ?[a-z]\b(?<=\b[\da-z]+\ ?.\ ?[x-z]))   # an operator, not a hyphen or Markdown
    """
)
_DECORATION = regex.compile(r"\*\*|,(?<=\d,)(?=\d{3}\b)|['’]s\b")

FUNCTION_WORDS = frozenset(
    """a about also am an and any are as at be been being but by can could did do does each for from had has have he
    her him his how i if in into is it its may me might my of on or our she should so some such than that the their
    them then there these they this those to us was we were what when where which who whom whose why will with would
    you your""".split()  # noqa: SIM905
)
STOCK_WORDS = FUNCTION_WORDS | frozenset(
    """above accurate accurately according all altogether among answer appropriate assume based below best briefly
    calculate choose compute concept consider context correct correctly define defined defines definition describe
    described describes determine exactly explain explained explains find following given identify likely main many
    mean meaning means meant most much now one option options please primarily primary question represents select
    statement statements suppose tell term total true""".split()  # noqa: SIM905
)
"""English words that word a question without saying what it is about."""


def words(text: str) -> list[str]:
    """Words, numbers and operators in lower case. In an unspaced script each character counts as a word."""
    return _WORD.findall(_DECORATION.sub("", unicodedata.normalize("NFKC", text).casefold()))

"""How a document is cut into passages, and a passage or a query into search terms."""

import re
import unicodedata
from itertools import pairwise

import regex
from Stemmer import Stemmer

from ds2dspy.screen.words import FUNCTION_WORDS, UNSPACED

# Sizes are in UTF-8 bytes, which follow a model's token count in any script. 560 bytes are about 90 English words.
_PASSAGE = re.compile(
    r"""(?sx)
      .{1,680}\Z                                # the rest, so that no scrap is left over
    | .{400,620}(?:[.!?]["')]?\ |。|！|？|।\ )  # up to a sentence's end
    | .{400,580}\                               # or a word's
    | .{1,580}(?![\x80-\xbf])                   # or a character's
    """.encode()
)
_TERM = regex.compile(
    rf"""(?xV1)
      ((?:[{UNSPACED}ー]\p{{M}}*)+)
    | (\p{{L}}(?:[/&]\p{{L}})+\b                               # P/E, R&D
      | [[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+(?:\+\+|\#\B)?  # bond, R, C++, C#
      )(?:['’]s\b)?
    """
)
_CHARACTER = regex.compile(r"\X")
_IDEOGRAPH = regex.compile(r"\p{Han}")


def passages(document: str) -> list[bytes]:
    """The document's passages in UTF-8, with single spaces for all white space."""
    return [passage.strip() for passage in _PASSAGE.findall(" ".join(document.split()).encode(errors="replace"))]


def terms(text: str) -> list[str]:
    """Stemmed words without function words. Unspaced scripts give each ideograph and each two characters in a row."""
    found: list[str] = []
    stemmer = Stemmer("english", 0)  # one can't be shared between threads
    for unspaced, word in _TERM.findall(unicodedata.normalize("NFKC", text)):
        if unspaced:
            found += _IDEOGRAPH.findall(unspaced)
            found += map("".join, pairwise(_CHARACTER.findall(unspaced)))
        elif word.casefold() not in FUNCTION_WORDS or word in ("US", "IT", "WHO"):
            found.append(stemmer.stemWord(word.casefold()))
    return found

"""Finds in a passage, with no model, its keywords and the sentences that a writer's fact was taken from."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from ds2dspy.corpus.text import terms
from ds2dspy.records import Passage, Question
from ds2dspy.screen.words import STOCK_WORDS, UNSPACED, is_within, words

FOUND = 2 / 3
"""The share of a fact's terms that its sentences must hold: writers change a word here and there."""

_ALTERING = frozenset(
    "no not non never without and or except before after over under than hundred thousand million billion".split()  # noqa: SIM905
)
_SENTENCE_END = regex.compile(
    r"""\n|(?<=[。！？])|(?<=[.!?।]["'”)]?)(?<!\b\p{Lu}\p{Ll}?\.|\bMrs\.|^\d+\.) (?!\p{Ll})"""
)
_WORD = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
_KEYWORD = regex.compile(
    rf"""(?xV1)
      (?P<sharp>(?<=\S\ )(?<![.!?]\ )\p{{Lu}}[\w-]+(?:\ \p{{Lu}}[\w-]*){{0,3}}  # a name, or a number
      | (?<![\w.])(?!\d(?:\ \p{{Lu}}|\W\s|$))[$€£]?\d+(?:[.,:]\d+)*%?(?:\ (?:\p{{Ll}}{{3,}}s|[mb]illion)\b)?)
    | \b{_WORD}{{5,30}}+(?:-{_WORD}+)?+(?<!ly|ed|ing)
    """
)


class Sentence(NamedTuple):
    passage: Passage
    text: str
    terms: frozenset[str]


@lru_cache(256)
def sentences_of(passage: Passage) -> list[Sentence]:
    texts = filter(None, map(str.strip, _SENTENCE_END.split(passage.text)))
    return [Sentence(passage, text, frozenset(terms(text))) for text in texts]


def keywords_of(passage: Passage) -> list[str]:
    """Names and numbers, and then the longest words. They depend on no other passage, which may be edited."""
    heading = set(terms(passage.heading))
    found = sorted(_KEYWORD.finditer(passage.text), key=lambda one: -100 if one["sharp"] else -len(one[0]))
    keywords = dict.fromkeys(one[0] for one in found if one[0].lower() not in STOCK_WORDS)
    return [keyword for keyword in keywords if not heading.issuperset(terms(keyword))]


def supporting(passages: Sequence[Passage], fact: str, answer: str) -> list[Sentence]:
    """One or two sentences that hold the fact, and the words of the answer. Empty if there are none."""
    sentences = [sentence for passage in passages for sentence in sentences_of(passage)]
    stated, answered = set(terms(fact)), set(terms(answer))
    found: list[Sentence] = []
    known = {term for passage in passages for term in terms(passage.heading)}
    for _ in range(2):
        best = max(sentences, key=lambda one: len((one.terms & stated) - known) + len((one.terms & answered) - known))
        found.append(best)
        known |= best.terms
        if stated & best.terms and _holds(known, stated, FOUND) and _holds(known, answered, FOUND):
            return sorted(set(found), key=sentences.index)
    return []


def _holds(known: set[str], wanted: set[str], share: float) -> bool:
    """A number is never close enough."""
    return len(wanted & known) >= share * len(wanted) and not any(map(str.isdigit, wanted - known))


def is_same_mention(answer: str, question: Question) -> bool:
    """Whether the answer and the key copy more and less of the same words, as "Fermi" and "Enrico Fermi" do."""
    short, long = sorted((words(answer), words(question.key or "")), key=len)
    more, quote = set(long) - set(short), " ".join(source.quote for source in question.sources)
    tells = set(terms(" ".join(short))) - set(terms(question.text))
    alters = more & _ALTERING or any(word[0].isdigit() for word in more)
    return bool(tells) and not alters and len(more) <= 2 and is_within(short, long) and is_within(long, words(quote))


def excerpt(found: list[Sentence], question: str) -> str:
    """What a solver needs to read: the heading, these sentences, and the one that best explains the question."""
    parts = []
    for passage in dict.fromkeys(sentence.passage for sentence in found):
        sentences = sentences_of(passage)
        shown = {at for at, sentence in enumerate(sentences) if sentence in found}
        first = min(shown)
        missing = set(terms(question)).difference(terms(passage.heading), *(one.terms for one in found))
        nearest = sorted(range(len(sentences)), key=lambda at: abs(at - first + 0.5))
        if sentences[helps := max(nearest, key=lambda at: len(sentences[at].terms & missing))].terms & missing:
            shown.add(helps)
        while first and sentences[first].text.startswith("|") and sentences[first - 1].text.startswith("|"):
            first -= 1  # a table's row means nothing without the names of its columns
        parts += [passage.heading, *(sentences[at].text for at in sorted({first, *shown}))]
    return "\n".join(filter(None, parts))

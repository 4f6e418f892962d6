"""How varied a dataset's questions are. Both measures depend on the number of rows, so compare equal sizes."""

import re
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

from ds2dspy.screen.words import words

PARSER = "en_core_web_sm"


def distinct_bigrams(questions: Sequence[str]) -> float | None:
    """The share of word pairs that are distinct. All numbers count as one word: new numbers make no new question."""
    pairs = [pair for question in questions for pair in pairwise(re.sub(r"^\d.*", "0", w) for w in words(question))]
    return len(set(pairs)) / len(pairs) if pairs else None


def verb_noun_pairs(questions: Sequence[str]) -> int | None:
    """Distinct (root verb, direct object) lemmas in English text, or None without spaCy and its model.

    Every sentence counts, since a word problem's first is its story and not its task.
    """
    if not (find_spec("spacy") and find_spec(PARSER)):
        return None
    return len(
        {
            (token.head.lemma_.lower(), token.lemma_.lower())
            for parsed in _parser().pipe(questions)
            for token in parsed
            if token.dep_ == "dobj" and token.head.dep_ == "ROOT" and token.head.pos_ == "VERB"
        }
    )


@cache
def _parser() -> Any:
    import spacy

    return spacy.load(PARSER, exclude=["ner"])

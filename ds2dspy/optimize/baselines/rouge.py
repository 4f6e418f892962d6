"""The novelty filter of Self-Instruct and Explore-Instruct."""

import sys

from rapidfuzz.distance import Indel
from rapidfuzz.process import extractOne

from ds2dspy.screen.words import words

THRESHOLD = 0.7


class RougePool:
    """Texts of which no two have a ROUGE-L above 0.7."""

    def __init__(self) -> None:
        self._letters: dict[str, str] = {}
        self._spelled: list[str] = []

    def admit(self, text: str) -> bool:
        # With one character for each word, the normalised Indel similarity is ROUGE-L's F1: 2·LCS / (m + n).
        letters = self._letters
        spelled = "".join(letters.setdefault(word, chr(len(letters) % sys.maxunicode)) for word in words(text))
        closest = extractOne(spelled, self._spelled, scorer=Indel.normalized_similarity, score_cutoff=THRESHOLD)
        if closest and closest[1] > THRESHOLD + 1e-9:
            return False
        self._spelled.append(spelled)
        return True

"""Responses that no one should train on, whatever their answer."""

import re
import zlib
from collections import Counter

from ds2dspy.answers.formats import FORMATS

_BREAK = re.compile(r"[.!?]\s|[\n。！？।]")
_SENTENCE = 20  # characters; shorter ones repeat in any honest table or sum
_WINDOW = 1000  # bytes


def flaw(response: str, prompt: str) -> str | None:
    """Name the flaw of a response that repeats itself ("looping") or gives back the prompt and little else ("echo")."""
    sentences = _sentences(response)
    if _repeats_sentences(sentences, len(response)) or _repeats_characters(response):
        return "looping"
    return "echo" if _echoes(response, sentences, prompt) else None


def _sentences(text: str) -> list[str]:
    return [sentence for part in _BREAK.split(text.casefold()) if (sentence := part.strip(" \t\r.!?*"))]


def _repeats_sentences(sentences: list[str], length: int) -> bool:
    counts = Counter(sentence for sentence in sentences if len(sentence) >= _SENTENCE)
    repeated = sum(len(sentence) * (count - 1) for sentence, count in counts.items() if count >= 3)
    return repeated > 0.4 * length


def _repeats_characters(response: str) -> bool:
    """Loops within a sentence, or of short ones: a stretch that compresses as no prose or working does."""
    data = response.encode(errors="replace")
    starts = [*range(0, len(data) - _WINDOW, _WINDOW // 2), max(0, len(data) - _WINDOW)]
    windows = (data[start : start + _WINDOW] for start in starts)
    return any(_squeezed(window) < 0.05 * len(window) + 15 for window in windows if len(window) >= 120)


def _squeezed(data: bytes) -> int:
    squeezer = zlib.compressobj(wbits=-10, memLevel=3)  # small tables: setting up the default ones costs most
    return len(squeezer.compress(data) + squeezer.flush())


def _echoes(response: str, sentences: list[str], prompt: str) -> bool:
    for each in FORMATS.values():
        if prompt.endswith(each.instruction):
            if each.instruction in response:
                return True
            prompt = prompt.removesuffix(each.instruction)
    asked = set(_sentences(prompt))
    copied = sum(map(len, asked.intersection(sentences)))
    own = sum(len(sentence) for sentence in sentences if sentence not in asked and not sentence.startswith("answer"))
    return copied > 0.8 * sum(map(len, asked)) and own < 10

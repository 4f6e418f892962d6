"""The dev set in three parts, so that no choice is judged on the items that made it."""

from collections.abc import Sequence
from typing import NamedTuple

from ds2dspy.errors import UserError
from ds2dspy.records import Item
from ds2dspy.screen.words import words
from ds2dspy.seeds import digest

PROMPTS_SHARE = 0.2
SEARCH_SHARE = 0.4
"""Of the rest. Confirming gets more, since only it supports a claim."""


class Dev(NamedTuple):
    prompts: list[Item]
    search: list[Item]
    confirm: list[Item]


def split_dev(items: Sequence[Item], size: int, tune_prompts: bool) -> Dev:
    """By a hash of each question: the file's order doesn't matter, and a repeated question counts once."""
    by_hash = {digest(words(item.question), sorted(item.options)): item for item in items}
    distinct = [by_hash[key] for key in sorted(by_hash)][:size]
    if len(distinct) < 3:
        raise UserError(f"The dev set has {len(distinct)} distinct questions, too few to split. Give a few hundred.")
    first = max(1, round(len(distinct) * PROMPTS_SHARE)) if tune_prompts else 0
    second = first + round((len(distinct) - first) * SEARCH_SHARE)
    return Dev(distinct[:first], distinct[first:second], distinct[second:])

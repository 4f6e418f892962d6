"""Showing each sample the options in another order."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

# An option refers to others only if it holds nothing but their letters and these words.
_LINKS = (
    "both|either|neither|only|and|or|nor|but|not|all|none|of|the|above|except|are|is|correct|true|false|incorrect"
    "|right|wrong|options?|choices?|answers?|same|as|equally"
    "|y|o|e|ni|ambas|ambos|tanto|como|s[oó]lo|son|correct[ao]s|opciones|et|ou|les|deux|seulement|sont|correcte?s"
    "|und|oder|nur|sowohl|als|auch|weder|noch|beide|sind|richtig|apenas|sia|che|entrambe|и|или|ни|только|оба|верны"
    "|和|与|及|或|都|均|正确|对|选项|仅|只有|と|の|両方|のみ|와|과|모두"
)
_LETTER = re.compile(r"(?<![A-Za-z])[A-Z](?![A-Za-z])")
_LINK = re.compile(rf"(?<![a-zа-я])(?:{_LINKS})(?![a-zа-я])|[\s,.;&()、，]")
_CITATION = re.compile(
    r"(?:^|\b(?:both|either|neither|only|of|as|options|choices|answers) )"
    r"\(?[a-j]\b\)?(?:(?:,|,? (?:and|or|nor|&)) \(?[a-j]\b\)?)+|\b(?:option|choice|answer) \(?(?-i:[A-J])\b",
    re.I | re.A,
)
_ABOVE = re.compile(
    r"\b(all|none|any|both|neither|either)(?: of)? (?:the )?above(?: (?:options|choices|answers))?", re.I
)
_POSITIONAL = re.compile(
    r"\b(?:the|of|all) (?:above|below|preceding|previous|foregoing)(?: (?:options?|choices?|answers?|are|is)\b|\W*$)"
    r"|\b(?:las|los|das|dos|as|os) anteriores|ci-dessus|précédent(?:e?s)\W*$|oben ?genannten|\bobigen|precedenti\W*$"
    r"|вышеперечисленн|вышеуказанн|^以上|^上述|^上記|^위의? |उपरोक्त|उपर्युक्त|ما سبق|yukarıdaki|di atas\W*$",
    re.I,
)


@dataclass(frozen=True, slots=True)
class Arrangement:
    options: list[str]
    """The options as the sample sees them."""
    order: list[int]
    """`order[i]` is the original index of the option shown at `i`."""


def arrange(options: Sequence[str], seed: int, sample: int) -> Arrangement:
    """The order for one sample. In each run of len(options) samples, every option stands once under every letter."""
    everyone = range(len(options))
    # "All of the above" can move once reworded, if it stood for all the others. Otherwise its place is its meaning.
    anchored = [index for index in everyone if _POSITIONAL.search(options[index])]
    reword = anchored == [len(options) - 1] and _ABOVE.search(options[-1])
    fixed = set(everyone[anchored[0] :]) if anchored and not reword else set()
    by_letter = not _letters_are_names(options)
    if by_letter:
        fixed |= _perhaps_cited(options)
    moved = iter(_rotation([index for index in everyone if index not in fixed], seed, sample))
    order = [index if index in fixed else next(moved) for index in everyone]

    letters = dict(zip(order, ascii_uppercase, strict=False))
    shown = [_reletter(option, letters) if by_letter and _refers(option, options) else option for option in options]
    if reword and order[-1] != anchored[0]:
        shown[-1] = _ABOVE.sub(r"\1 of the other options", shown[-1])
    return Arrangement([shown[index] for index in order], order)


def _rotation(indexes: list[int], seed: int, sample: int) -> list[int]:
    if not indexes:
        return []
    first, *rest = random.Random(seed).sample(indexes, len(indexes))
    lap, turn = divmod(sample, len(indexes))
    ring = [first]
    while rest:  # the lap's digits in the factorial base pick a ring that no earlier lap had
        lap, digit = divmod(lap, len(rest))
        ring.append(rest.pop(digit))
    return ring[turn:] + ring[:turn]


def _named(option: str) -> set[str]:
    """The letters of an option that holds only letters and linking words."""
    return set() if _LINK.sub("", _LETTER.sub(" ", option).lower()) else set(_LETTER.findall(option))


def _refers(option: str, options: Sequence[str]) -> bool:
    named = _named(option)
    return bool(named) and len(option.strip(" .")) > 1 and named <= set(ascii_uppercase[: len(options)])


def _letters_are_names(options: Sequence[str]) -> bool:
    """Whether A and B are the question's own (blood groups, stocks), as when "A" names an option made of letters."""
    for index, option in enumerate(options):
        if _refers(option, options):
            targets = [ord(letter) - ord("A") for letter in _named(option)]
            labels = {letter for other in options if not _named(other) for letter in re.findall(r"\w ([A-Z])\b", other)}
            if index in targets or any(_named(options[target]) for target in targets) or _named(option) <= labels:
                return True
    return False


def _perhaps_cited(options: Sequence[str]) -> set[int]:
    """The options that "Both A and B are needed" may or may not mean. Left in place, either reading holds."""
    cited: set[int] = set()
    for index, option in enumerate(options):
        if not _refers(option, options) and (found := _CITATION.search(option)):
            targets = {ord(letter) - ord("A") for letter in _LETTER.findall(found[0].upper())}
            if index not in targets and max(targets) < len(options):
                cited |= targets
    return cited


def _reletter(option: str, letters: dict[int, str]) -> str:
    def replace(run: re.Match[str]) -> str:
        new = iter(sorted(letters[ord(letter) - ord("A")] for letter in _LETTER.findall(run[0])))
        return _LETTER.sub(lambda _: next(new), run[0])

    # Letters are put back in order, but never across a "but not".
    return re.sub(r"(?:(?!\b(?:but|not|except|is|are)\b).)+", replace, option)

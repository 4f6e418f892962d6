"""Reading and screening questions in prose. Each answer format picks what applies to it."""

import re
from itertools import islice, pairwise

from ds2dspy.records import Question
from ds2dspy.screen.wording import ANSWER, IS, QUESTION, masked, says, sentences_of
from ds2dspy.screen.words import is_within, words

MAX_LENGTH = 8000
MIN_PASSAGE_BYTES = 160

# Before options, an opening tag is meant to close.
_TAG = re.compile(r"<(?P<closes>/)?(?:[\w-]{1,40}-)?question\b[^>\n]{0,20}>(?P<options>(?=\s*\(?A[.)] ))?", re.I)
_PREAMBLE = re.compile(
    r"\s*(?:(?:sure|certainly|okay|of course)[,.!][^\n?]{0,200}\n"
    r"|here(?:['’]s| is| are) (?:(?!(?:on|of|in|to) )[\w,'-]+ ){0,8}(?:question|problem)s?\b"
    r"[^\n:\d]{0,200}(?::|\.\n))?"
    r"(?:(?:[^\n\d]{0,200}[:：]\n)?\s*[#* ]{0,8}(?:multiple.choice |word |math )?"
    rf"(?:{QUESTION}) ?\d{{0,2}}[* ]{{0,4}}(?:[:：]|(?<=\d)\.(?!\d)|\n)(?:\*\*)?)?",
    re.I,
)
_AFTERWORD = re.compile(
    r"(?:^[-#*( ]{0,8}|(?<=[?？.]) [*(]{0,3}|(?<=[？。]))(?:(?:(?:the )?(?:correct|final|right) (?:answer|option)"
    rf"|(?:{ANSWER})(?: corre\w+)?|solution|solución|lösung|explanation|rationale|bloom level|keywords?"
    r"|解析)[* ]{0,4}[:：]|note[*:]{1,3} th(?:is|e) (?:question|problem|(?:correct )?answer is))"
    r"|<(?:answer|solution)>|(?P<bracket>(?<=\w\?)>(?!\S))",
    re.I | re.M,
)
_OPTION = re.compile(r"^[-* ]{0,6}[(（]?(?:([A-J])[.)）．、:]|([a-j])[.)）])\*{0,2}", re.M)
_IN_LINE = re.compile(r"(?:\s|<br ?/?>|</?options?>){1,20}+(?=\(?[A-E][.)] \S|\Z)")
_NO_VALUE = re.compile(
    r"(?:\A|[.\n] ?)(?![^?\n]*\b(?:how|what)\b)(?:[^.?\n]*, )?"
    r"(?:which (?!(?:\w+ )?(?:number|value|integer|fraction|term|digit))"
    r"|(?:who|why|is|are|does|should|will|can) )[^.,?\n]*\?\Z"
    r"|\b(?:how (?:many|much)|what)\b[^.?\n]*, and (?:what|how|which)\b",
    re.I,
)
_MARKED_RIGHT = re.compile(
    r"[(\[](?:the )?(?:corr[eé]\w+|right(?= )|richtig|answer)(?: \w*(?:answer|option|choice))?[)\]]|[✓✔✅]"
    r"|(?:-|→) correct$",
    re.I,
)
_FIRST_LABEL = re.compile(r"\A[#*\s]{0,9}(\w[\w ]{0,20})[* ]{0,3}[:：].*\n")
_QUESTION_LABEL = re.compile(rf"^[#* ]{{0,8}}(?:{QUESTION})[* ]{{0,3}}[:：]|<question>", re.I | re.M)
_KEY_LABEL = re.compile(rf"(?:{ANSWER})(?: corre\w+| final\w*)?[* ]{{0,3}}[:：]", re.I)


def without_fact(reply: str, any_label: bool) -> str:
    """Cuts the fact that a writer states before its question. In another language than English, its label varies."""
    first = _FIRST_LABEL.match(reply)
    if not first or _QUESTION_LABEL.match(reply.lstrip()):
        return reply
    question = _QUESTION_LABEL.search(reply, first.start(1))
    if first[1].strip().lower() == "fact" or (any_label and question):
        return reply[question.start() if question else first.end() :]
    return reply


def key_after(question: Question, reply: str) -> str:
    """The writer's answer, as an answer line. A label within the question, as in an example, marks none."""
    ending = (question.options or [question.text])[-1][-30:]
    label = _KEY_LABEL.search(masked(reply), max(reply.find(ending), 0) + len(ending))
    return f"Answer: {reply[label.end() :].lstrip('* ')}" if label else ""


def read_questions(reply: str, parts: bool = False) -> list[Question]:
    """Each question without the writer's preamble, answer and remarks. An untagged reply is one question.

    With `parts`, lines (a), (b) are parts of the question and not its options.
    """
    tags = list(_TAG.finditer(masked(reply)))
    starts, ends = [0, *(tag.end() for tag in tags)], [*(tag.start() for tag in tags), len(reply)]
    blocks = [reply[start:end][: 4 * MAX_LENGTH] for start, end in zip(starts, ends, strict=True)]
    opened = {at for at, tag in enumerate(tags, 1) if not tag["closes"] and (at == 1 or tag["options"] is None)} or {0}
    questions = []
    for at in sorted(at for at in opened if blocks[at].strip()):
        text, options = _read(blocks[at], parts)
        if not options and at + 1 not in opened:  # some writers close the tag before the options
            between, options = _read("".join(blocks[at + 1 : at + 2]), parts)
            options = [] if len(between) > 40 else options
        questions.append(Question(text, options))
    return questions


def _read(block: str, parts: bool) -> tuple[str, list[str]]:
    text = _without_afterword(_PREAMBLE.sub("", block, count=1).strip(), parts)
    stem, options = _split_options(text, parts) or _options_in_line(text, parts) or (text, [])
    return stem.strip(), options


def _options_in_line(text: str, parts: bool) -> tuple[str, list[str]] | None:
    """It takes three, since sentences may end in "box A." and "box B."."""
    for gap in _IN_LINE.finditer(masked(text)):
        if text.startswith(("A", "(A"), gap.end()):
            split = _split_options(text[: gap.start()] + _IN_LINE.sub("\n", text[gap.start() :]), parts)
            return split if split and len(split[1]) > 2 else None
    return None


def _without_afterword(text: str, parts: bool) -> str:
    """A label such as "Solution:" is part of the question if that is yet to be asked, or if it is in an example."""
    shape = masked(text, quotations=True).replace("？", "?")
    for label in islice(_AFTERWORD.finditer(masked(text)), 20):
        before, after = shape[: label.start()], shape[label.end() :]
        above = before.rstrip().rpartition("\n")[2]
        data = "\n" in before.strip() and not above.endswith(".")
        labelled = ":" in above.rstrip(":")
        if parts:
            in_example = data and (labelled or not above.endswith(("?", "。", "▒")))
        else:
            in_example = data and labelled and not (above.endswith("?") or _OPTION.match(above))
        asked = "?" in before or _OPTION.search(before)
        to_come = not asked and ("?" in after or _OPTION.search(after) or (before.endswith(".") and ". " in after))
        if before.strip() and not (in_example or to_come or (label["bracket"] and "<" in above)):
            return text[: label.start()].rstrip()
    return text


def _split_options(text: str, parts: bool) -> tuple[str, list[str]] | None:
    """The question and its options. Lettered statements that it then asks about are not options."""
    shape = masked(text).replace("？", "?")
    runs: list[list[re.Match[str]]] = []
    for mark in _OPTION.finditer(shape):
        letter = mark[1] or ("" if parts else mark[2])
        if letter in ("A", "a"):
            runs.append([mark])
        elif runs and letter == chr(ord(runs[-1][0][1] or "a") + len(runs[-1])):
            runs[-1].append(mark)
    runs = [run for run in runs if len(run) > 1]
    if not runs:
        return None
    run = max(runs, key=lambda run: ("?" in shape[: run[0].start()], bool(run[0][1]), ":" not in run[0][0]))
    options = [text[mark.end() : next.start()].strip() for mark, next in pairwise(run)]
    # The last option goes on as the others do, or else while it is indented or code.
    goes_on = r"\n(?=\n\S)" if any("\n" in option for option in options) else r"(?<=\S)\s*\n(?![\s▒]|[\"')}\];]+$)"
    end = re.compile(rf"{goes_on}|\Z", re.M).search(shape, run[-1].end())
    assert end
    stem, rest = text[: run[0].start()].rstrip(), text[end.end() :]
    options.append(text[run[-1].end() : end.start()].strip())
    # Neither "than box A. Box C has" nor a dialogue is a list of options if the question comes after it.
    asked_later = "?" in shape[end.end() :] or options[-1].endswith("?") > options[0].endswith("?")
    if (asked_later and "?" not in shape[: run[0].start()]) or not all(options):
        return None
    if all(option.endswith("<br>") for option in options[:-1]):
        options = [option.removesuffix("<br>").strip() for option in options]
    above, _, heading = stem.rpartition("\n")
    if heading.strip("*:<> ").lower().removeprefix("answer ") in ("options", "choices"):
        stem = above.rstrip()
    # What follows the options is a remark or their repetition, unless it gives a figure and speaks of none of them.
    speaks = re.search(rf"\b[A-J]\b|(?i:corre[ct]|{ANSWER})", rest) or any(option in rest for option in options)
    gives = any(map(str.isdigit, rest)) and not speaks
    return f"{stem}\n\n{rest.strip()}" if gives else stem, options


def is_no_question(question: Question) -> bool:
    """Too short, too long, or a refusal."""
    text = " ".join([question.text, *question.options])
    opening = masked(question.text[:100], quotations=True)
    refuses = says("refusal", opening) or ("?" not in text and says("inability", opening))
    return bool(refuses) or not question.text or not 10 <= len(text.encode()) <= MAX_LENGTH


def asks_several(text: str) -> bool:
    """A question in a quotation or a dialogue doesn't count, nor does "?" as a sign."""
    marks = re.findall(r"^\w+: .*\n|(?<![-+*/=×] )(\?(?![\w>.?]| ?[-+*/=×])|？)", masked(text, quotations=True), re.M)
    return sum(map(bool, marks)) > 1


def asks_for_no_single_value(text: str) -> bool:
    return bool(_NO_VALUE.search(text[-400:]))


def misses_its_reference(text: str) -> bool:
    shape = masked(text, quotations=True)
    drawn = "[asy]" in text or "```" in text
    if says("picture", shape) and not drawn:
        return True
    # A later line may mean the lines above it.
    return bool(says("text", shape.partition("\n")[0]) and not holds_material(text))


def gives_away_answer(question: Question) -> bool:
    """In a story, "the answer is 14" may be a given. It isn't once the question has been asked."""
    shape = masked(question.text, quotations=True)
    if any(says("given_away", sentence, at_start=True) for sentence in sentences_of(shape)):
        return True
    last = shape.rpartition("\n")[2].replace("？", "?").rpartition("?")[2].rpartition(". ")[2]
    if re.match(rf"\W*(?:\w+ )?(?:{ANSWER}) ?(?:{IS}|would be|是)\W*(?-i:[A-J]\b|\d|yes\b|no\b)", last, re.I):
        return True
    if re.search(rf"\\boxed\{{[^}}]|\?\s*\n\W*(?:{ANSWER})\W*:[^?]*\Z", shape, re.I):
        return True
    bold = sum(option.endswith("**") for option in question.options)
    return bold == 1 or sum(bool(_MARKED_RIGHT.search(option)) for option in question.options) == 1


def names_answer(text: str, answer: str) -> bool:
    """Other than as one of the alternatives that it offers."""
    return bool(answer) and is_within(words(answer), words(text)) and " or " not in text


def holds_material(text: str) -> bool:
    """Whether there is a passage, a quotation, code or a table beside the question itself."""
    rest = re.sub(r"[^.\n。!?？]{0,400}[?？]\s*\Z", "", text[-2000:])
    shown = masked(text, quotations=True) != text
    return len(rest.encode()) >= MIN_PASSAGE_BYTES or len(re.findall(r"\d+", text)) >= 3 or shown

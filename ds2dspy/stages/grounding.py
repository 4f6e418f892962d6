"""Stage 2 for the user's documents: several questions on a passage, each with the words that support its answer."""

import re
from collections.abc import Sequence
from dataclasses import replace

import dspy

from ds2dspy.answers import Format, format_of
from ds2dspy.corpus.support import excerpt, supporting
from ds2dspy.corpus.text import terms
from ds2dspy.lm.ask import ask
from ds2dspy.records import Brief, Passage, Question, Support
from ds2dspy.screen.closed_book import points_to_text, without_asides
from ds2dspy.screen.questions import names_answer
from ds2dspy.screen.wording import ANSWER, QUESTION
from ds2dspy.screen.words import words
from ds2dspy.settings import Settings
from ds2dspy.signatures import phrases
from ds2dspy.signatures.passages import PASSAGES, WriteFromPassage
from ds2dspy.stages.stage import Stage, may_demonstrate, task_inputs
from ds2dspy.task import Task

_LABEL = r"^[-#* \d.)]{{0,9}}(?:{}) ?\d{{0,2}}[* ]{{0,3}}[:：]\**"
_QUESTION = re.compile(_LABEL.format(f"{QUESTION}|q"), re.I | re.M)
_END = re.compile(_LABEL.format(ANSWER) + rf"\s*.*|(?={_LABEL.format('fact')})|\Z", re.I | re.M)
_FACT = re.compile(_LABEL.format(r"\w{1,12}") + "(.*)", re.M)


class PassageWriter(Stage):
    """Gives exactly `count` `questions`. Each that is not worth a vote has a `fault`."""

    phrases = {name: text for name, text in phrases.WRITING.items() if name.startswith("layout.")} | PASSAGES

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        self.write = dspy.Predict(WriteFromPassage)

    async def aforward(self, task: Task, brief: Brief, passages: Sequence[Passage], count: int) -> dspy.Prediction:
        format, say = format_of(task), self.phrases
        layout = say.get(f"passage.layout.{format.name}") or say.get(f"layout.{format.name}", format.layout)
        inputs = task_inputs(task)
        inputs |= {"layout": layout, "passage": _quoted("\n".join(one.headed for one in passages))}
        inputs |= {"keywords": list(brief.keywords), "how": say.get(f"passage.how.{brief.bloom_level}", "")}
        inputs["wanted"] = f"{count} {say['passage.wanted']}"
        if demo := self._demo(format, brief):
            inputs |= {"demos": [demo], "reply_in_this_form": ""}
        else:
            inputs["reply_in_this_form"] = "\n" + say["passage.form"]
        written = await ask(
            self.write, self.settings, brief.key(), enough=lambda reply: len(_items(reply)) > 1, **inputs
        )
        items = _items(written.reply)[: -1 if written.fault else None][:count]
        questions = [self._grounded(format, passages, *item) for item in items]
        missing = Question("" if questions else written.reply, fault=written.fault or "not_written")
        return dspy.Prediction(questions=questions + [missing] * (count - len(questions)))

    def _demo(self, format: Format, brief: Brief) -> dict[str, str] | None:
        say = self.phrases
        reply = say.get(f"passage.example.{format.name}")
        if not (reply and may_demonstrate(self.write, format.language)):
            return None
        return {
            "passage": _quoted(say["passage.example"]),
            "keywords": say["passage.example.keywords"] if brief.keywords else "",
            "wanted": f"{len(_items(reply))} {say['passage.wanted']}",
            "questions": reply,
        }

    def _grounded(self, format: Format, passages: Sequence[Passage], fact: str, item: str) -> Question:
        read = format.read_questions if format.form == "plain" else format.read_keyed
        question = next(iter(read(item)), Question(""))
        answer = _answer_words(format, question)
        text = without_asides(question.text)
        found = supporting(passages, fact or f"{text} {answer}", answer)
        title = found[0].passage.heading.partition(" > ")[0] if found else ""
        named = set(terms(title))
        faults = {
            "no_key": format.form != "plain" and not question.key,
            "missing_reference": points_to_text(text),
            "gives_away_answer": not question.options and names_answer(text, answer),
            "unsupported": not found,
        }
        if 2 * len(named.intersection(terms(text))) < len(named) and not named.intersection(terms(answer)):
            text = f"{title}: {text}"  # writers take the subject as read
        # Prose draws on more than one fact.
        known = "\n".join(one.headed for one in passages) if format.form == "plain" else excerpt(found, text)
        sources = tuple(Support(one.passage.source, one.passage.place, one.text, one.passage.headed) for one in found)
        return replace(
            question,
            text=text,
            fault=next(filter(faults.get, faults), question.fault),
            key=question.key if self.settings.key else None,
            sources=sources,
            context=f"{self.phrases['passage.known']}{_quoted(known)}\n\n",
        )


def _quoted(text: str) -> str:
    """So that no line of a document can pass for a line of the prompt."""
    return "".join(f"\n> {line}" for line in text.splitlines())


def _items(reply: str) -> list[tuple[str, str]]:
    """Each question with its answer, after the fact that it tests. Outside English, the fact's label varies."""
    items, (before, *parts) = [], _QUESTION.split(reply)
    for part in parts:
        end = next(_END.finditer(part)).end()
        items.append((" ".join(_FACT.findall(before)[-1:]).strip(), f"Question: {part[:end].strip()}"))
        before = part[end:]
    return items


def _answer_words(format: Format, question: Question) -> str:
    """The key, where it is words that the passage must have. A number may be worked out, and "no" is in no text."""
    if question.options and question.key and format.name == "choice":
        return question.options[ord(question.key) - ord("A")]
    return question.key or "" if format.name == "text" and words(question.key or "") not in (["yes"], ["no"]) else ""

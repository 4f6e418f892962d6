"""What every answer format does: read and screen a question, ask it, read an answer, and compare answers."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from string import ascii_uppercase
from typing import Any, Literal, Self, TypeVar

from ds2dspy.answers.flaws import flaw, objects, refuses
from ds2dspy.answers.statements import SENTENCE_END, Statement, before_next_question, lines_of, statements
from ds2dspy.language import Language
from ds2dspy.records import FormatName, Question
from ds2dspy.screen import questions
from ds2dspy.screen.wording import ANSWER, masked, says

T = TypeVar("T")
Agreeing = dict[int, str]
"""The samples that give one value, by index, each with its unit or ""."""
Judge = Callable[[list[int]], Awaitable[list[list[int]]]]
"""Has a model group the samples with these indexes by their conclusion."""

UNCLEAR = ""
"""A statement hedges or names no possible answer. The sample abstains, whatever it said before."""
NO_ANSWER = "N/A"
"""The answer by which a solver objects in any language."""
MARKS = re.compile(r'(?<=")Answer:[^"]*|\\boxed\{\}')
"""What an instruction tells the solver to write around its answer. They are the same in every language."""

# A lone quotation mark or a speaker's name, or "Answer:" as the heading of the working.
_STRAY = re.compile(
    r"\A(?:['\"]\s*\n|[#* ]{0,6}(?:response|reply|assistant|model|ai|output"
    rf"|(?:{ANSWER})(?=\W+(?:\S+ ){{3}}.*\n(?s:.*)(?:answer\W{{0,2}}:|\\boxed)))\**(?: ?[:：]\**|\n)|\s)+",
    re.I,
)
_PAUSE = re.compile(rf"\n(?!\s*(?:\$\$|\\[\])]|\\end|[}}▒]|</))|{SENTENCE_END.pattern}| (?=\(?[A-Z]\w+: )")


class Format(ABC):
    name: FormatName
    layout: str
    """What the writer is told a question consists of."""
    instruction: str
    """What the solver is told, at the end of the user turn."""
    advanced_instruction: str
    """The same for a task whose difficulty is advanced."""
    unfit = "can't be read"
    """What an error says of an answer that it can't take."""
    form: Literal["fact", "solution", "plain"] = "fact"
    """How the writer comes by its key: it states a fact first, or solves the question afterwards, or gives none."""
    computed = False
    """Whether the answer is a value to be worked out."""
    tells_stories = False
    """Whether its questions are word problems, which a writer left alone sets in the same few scenes."""
    blocking = False
    """Whether comparing may wait for another process, so that `agree` needs a thread."""
    keywords: tuple[str, ...] = ()
    """All that its questions can be about, if it knows. No model then lists any."""
    steers: tuple[str, ...] = ()
    """Right answers that the writer is asked for in turn, where it would favour one."""
    in_turn = False
    """Whether the `steers` follow the plan's order, and so come out even in a short run too."""
    holds_answer = False
    """Whether a sound question may well show its answer."""
    runs = False
    """Whether answers are compared by running them."""

    def __init__(self, language: Language | None = None, instruction: str = "", spec: str = "") -> None:
        self.language, self.spec = language or Language(), spec
        self.instruction = instruction or self.instruction
        self._screened: Question | None = None

    def require(self) -> None:  # noqa: B027
        """Raises `UserError` if something that it needs is missing."""

    def on(self, question: str) -> Self:
        """The format for the answers to this question."""
        return self

    async def aside(self, work: Callable[..., T], *arguments: Any) -> T:
        """Calls a method that compares answers, and holds up no request meanwhile."""
        return await asyncio.to_thread(work, *arguments) if self.blocking else work(*arguments)

    def layout_for_writer(self, layout: str) -> str:
        return layout

    def steered(self, question: Question, steer: str) -> Question:
        """A question whose writer was asked for that answer."""
        return question

    async def tried(self, question: Question) -> Question:
        """`question`, with a `fault` if no sample could reach its key."""
        return question

    def with_spec(self, question: str) -> str:
        """With what its reader must know besides."""
        return question

    def read_questions(self, reply: str) -> list[Question]:
        return questions.read_questions(reply)

    def read_keyed(self, reply: str) -> list[Question]:
        """The question of a writer who was asked for its key too. A key that is no single answer shows a flaw."""
        locale = self.language.locale
        reply = questions.without_fact(reply, any_label=bool(locale and locale.language != "en"))
        written = self.read_questions(reply)
        if questions.without_fact(reply, any_label=False) != reply:  # the question leans on a list of them
            return [replace(one, fault="gives_away_answer") for one in written]
        if len(written) != 1 or not (ending := questions.key_after(written[0], reply)):
            return written
        key = self.read(ending, written[0].options)
        return [replace(written[0], key=key, fault=None if key else "no_key")]

    def screen(self, question: Question) -> Question:
        """`question`, with the `fault` that makes it not worth a vote, if it has one."""
        if question is self._screened:  # the writer and then the gate ask of each question
            return question
        faults = {
            "malformed": questions.is_no_question(question) or self.is_malformed(question),
            "gives_away_answer": questions.gives_away_answer(question),
            "missing_reference": questions.misses_its_reference(question.text),
            "wrong_language": self._is_foreign(question.text),
        }
        self._screened = screened = replace(question, fault=next(filter(faults.get, faults), question.fault))
        return screened

    def is_malformed(self, question: Question) -> bool:
        """Lettered parts or two questions have no single answer."""
        several = bool(question.options) or questions.asks_several(question.text)
        return several or (self.computed and questions.asks_for_no_single_value(question.text))

    def take(
        self, reply: str, options: Sequence[str] = (), prompt: str | None = None
    ) -> tuple[str, str | None, str | None]:
        """A sample's response as a row would show it, and either its answer or the fault for which it abstains."""
        response = _STRAY.sub("", before_next_question(reply), count=1)
        if fault := (prompt and self.flaw(reply, prompt)) or (refuses(response) and "refused"):
            return reply, None, fault
        answer = self.read(response, options)
        if self.doubts(response, answer, options):
            return reply, None, "doubted"
        response = self.trimmed(response, answer, options) if answer else reply
        if self._is_foreign(response):
            return response, None, "wrong_language"
        return response, answer, None if answer else "unreadable"

    def _is_foreign(self, text: str) -> bool:
        return self.language.is_foreign(masked(text, quotations=True))

    def flaw(self, response: str, prompt: str) -> str | None:
        """Why no one should train on the response, whatever its answer."""
        return flaw(response, prompt, self.instruction)

    def doubts(self, response: str, answer: str | None, options: Sequence[str]) -> bool:
        """Whether the solver objects to the question. To choose an option "Cannot be determined" is no objection."""
        chosen = dict(zip(ascii_uppercase, options, strict=False)).get(answer or "", "")
        if chosen.lower().startswith("none of") or says("unknown", chosen, at_start=True):
            return False
        return response.rstrip(' .*"}$').endswith(NO_ANSWER) or objects(response, options)

    def trimmed(self, response: str, answer: str, options: Sequence[str]) -> str:
        """Up to the end of its answer line, or of a later sentence that corrects it."""
        if not _PAUSE.search(response.rpartition("Answer:")[2]):
            return response
        stated = list(islice(statements(lines_of(response)), 50))
        last = next((each for each in stated if each.kind != "phrase"), stated[0] if stated else None)
        start = response.rfind(last.line) if last else 0
        if not last or (last.kind == "phrase" and not start):  # it opens with its answer, and the reasons follow
            return response
        for pause in islice(_PAUSE.finditer(masked(response), start + 1), 50):
            kept = response[: pause.start()].rstrip()
            said = next(statements(lines_of(kept[start:])), None)
            if said and (said.kind == last.kind or "\n" in kept[start:]) and self.read(kept, options) == answer:
                return kept
        return response

    def ask(self, question: str, options: Sequence[str] = ()) -> str:
        """The whole user turn of a row."""
        return f"{question.strip()}\n\n{self.instruction}"

    def without_instruction(self, prompt: str) -> str:
        """A translated instruction is known by the marks that it asks for."""
        asked, _, last = prompt.strip().rpartition("\n\n")
        marks = MARKS.findall(self.instruction)
        known = last in (self.instruction, self.advanced_instruction) or (marks and marks == MARKS.findall(last))
        return (asked if known and asked else prompt).strip()

    def read(self, response: str, options: Sequence[str] = ()) -> str | None:
        """The final answer, or None if there is none or it is ambiguous."""
        lines = lines_of(response)
        stated = self._stated(lines, options)
        for statement, answer in stated:
            if answer and statement.force == "passing":
                # Against an answer line or a box, there is no telling a remark from a change of mind.
                marked = next((other for each, other in stated if each.kind != "phrase"), None)
                if marked and self.split(marked)[0] != self.split(answer)[0]:
                    return None
            return answer or None
        return (self.infer(lines, options) or None) if lines else None

    def _stated(self, lines: list[str], options: Sequence[str]) -> Iterator[tuple[Statement, str | None]]:
        """The statements that try to give an answer, the last one first, and the asides after all others."""
        asides = []
        for statement in islice(statements(lines), 50):
            answer = self.parse(statement, options) if statement.text else UNCLEAR
            # "The answer is easy to check" states nothing, but "Answer: unknown" is the last word.
            if answer is None and statement.kind != "label":
                continue
            if statement.force == "aside":
                asides.append((statement, answer))
            else:
                yield statement, answer
        yield from asides

    @abstractmethod
    def parse(self, statement: Statement, options: Sequence[str]) -> str | None:
        """The answer that a statement gives, UNCLEAR, or None if it doesn't try to give one."""

    @abstractmethod
    def infer(self, lines: list[str], options: Sequence[str]) -> str | None:
        """The plain conclusion of a response that marks no answer."""

    async def agree(self, question: Question, answers: Sequence[str | None], judge: Judge) -> list[Agreeing]:
        """Which answers to `question` agree. Override it if that takes more than their text."""
        return await self.aside(self.on(question.text).by_value, answers)

    def by_value(self, answers: Sequence[str | None]) -> list[Agreeing]:
        split = {index: self.split(answer) for index, answer in enumerate(answers) if answer is not None}
        counts = Counter(value for value, _ in split.values())
        # A fixed order, and agreement with every member: algebra's "equal" is not always transitive.
        classes: list[list[str]] = []
        for value in sorted(counts, key=lambda each: (-counts[each], each)):
            home = next((each for each in classes if all(self.same_value(value, other) for other in each)), None)
            if home is None:
                classes.append([value])
            else:
                home.append(value)
        return [{index: unit for index, (value, unit) in split.items() if value in each} for each in classes]

    def same(self, a: str, b: str) -> bool:
        """Whether two answers agree. One without a unit agrees with the same value in any unit."""
        (value_a, unit_a), (value_b, unit_b) = self.split(a), self.split(b)
        return (unit_a == unit_b or not unit_a or not unit_b) and self.same_value(value_a, value_b)

    @abstractmethod
    def split(self, answer: str) -> tuple[str, str]:
        """An answer's normalised value, and its unit or ""."""

    def is_near(self, answer: str, key: str) -> bool:
        """Whether an answer that is not the writer's key reaches it all the same."""
        return False

    def same_value(self, a: str, b: str) -> bool:
        return a == b

    def as_response(self, answer: str) -> str:
        """The shortest response that gives this answer."""
        return f"Answer: {answer}"

    def label(self, answer: str) -> str:
        """The answer as a dataset records it."""
        return answer

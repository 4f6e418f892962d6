"""What the stages tell a model besides their signatures' prompts. A program file can change each by its name."""

from ds2dspy.answers.base import NO_ANSWER
from ds2dspy.answers.formats import FORMATS
from ds2dspy.signatures.examples import EXAMPLES
from ds2dspy.signatures.passages import PASSAGES

READING = {
    **{f"instruction.{name}.basic": format.instruction for name, format in FORMATS.items()},
    **{f"instruction.{name}.advanced": format.advanced_instruction for name, format in FORMATS.items()},
    "such_as": "such as:",
}

# A vague keyword, such as "financial concepts", gives a question with several right answers.
_TERMS = {
    "seed": "key terms that the task's questions test, as specific as the entries of a glossary",
    "prerequisite": "other precise technical terms that a learner needs before these",
    "advanced": "other precise technical terms that come next in the same course, and occur in the task's questions",
}
# A writer ignores a skill such as "place value", or leaves the task for it.
_SITUATIONS = {
    "seed": (
        "situations to calculate that come up most often in the task's questions, "
        'as short and concrete as "change from a purchase": at most four words each'
    ),
    "prerequisite": "other, simpler situations that the task's own questions are about",
    "advanced": (
        "other situations, with one more step but the same kind of numbers, that the task's own questions are about"
    ),
}
# A topic such as "refunds" would contradict the label that is wanted, or leave nothing to extract.
_PARTICULARS = {
    origin: f"{which} places, occasions or kinds of people that the task's texts could mention in passing"
    for origin, which in {"seed": "particular", "prerequisite": "other, common", "advanced": "other, rarer"}.items()
}
_BY_FORMAT = {
    "choice": _TERMS,
    "text": _TERMS,
    "number": _SITUATIONS,
    "label": _PARTICULARS,
    "json": _PARTICULARS,
}

# Said last in the prompt: without it, a small model copies the list that it was shown. Each points to the task's own
# questions, since a syllabus soon leaves a narrow task: from sums to angles and time zones.
KEYWORDS = {
    "wanted.seed": "specific situations and skills that come up most often in the task's questions",
    "wanted.prerequisite": "other, more basic topics that come before these and that occur in the task's own questions",
    "wanted.advanced": (
        "other, more specific and advanced variants of these that occur in the task's own questions, "
        "and nothing beyond them"
    ),
    "wanted.retrieved": "topics at most, from these passages, that are within the task's subject and level",
    "wanted.scenes": "different places or activities",
    **{f"wanted.{name}.{origin}": text for name, wanted in _BY_FORMAT.items() for origin, text in wanted.items()},
}

# An input is no question, so a level says how hard it is to read.
_INPUTS = {
    "remember": "short and direct",
    "understand": "in everyday words",
    "apply": "with names, dates and amounts",
    "analyze": "long, with side issues",
    "evaluate": "hurried and informal",
    "create": "an unusual case",
}

WRITING = {
    **{f"layout.{name}": format.layout for name, format in FORMATS.items()},
    "form.fact": "Fact: <one textbook fact>\nQuestion: <tests the fact>\nAnswer: <the right one>",
    "form.solution": "Question: <the problem>\nSolution: <one short line>\nAnswer: <the result>",
    "form.choice": "Fact: <one textbook fact>\nQuestion: <tests the fact>\nA.\nB.\nC.\nD.\nAnswer: <the letter>",
    "form.yes_no_maybe": "Question: <the passage, then the question>\nAnswer: <yes, no or maybe>",
    "form.label": "Input: <the text>\nAnswer: <its label>",
    "form.json": "Input: <the text>\nAnswer: <the object>",
    "form.sql": "Question: <the question>\nAnswer: <the query>",
    "form.code": "Question: <what it returns>\n<its def line>\n<three calls>\nAnswer: <the function>",
    "form.plain": "<question>the question, without its answer</question>",
    "advanced": "one question as hard as the task describes, with every detail that an expert needs",
    "basic.sql": "one question, on columns that the tables have",
    "like_examples": (
        "one new question on the keywords, of the same kind, style, length and difficulty as the examples, "
        "with its own facts and numbers"
    ),
    "layout.like_examples": "a question, then as many options as the examples have, on lettered lines, one true",
    "steer": "a question whose right answer is",
    "steer.json": "a text that itself states every one of these values, with your own for each gap:",
    "steer.label": "an input whose label is",
    # Each level is worded so that it still ends in one checkable answer.
    "bloom.remember": "ask for one fact",
    "bloom.understand": "describe an example, and ask what it is",
    "bloom.apply": "give a case, and ask what follows from a rule",
    "bloom.analyze": "give several clues, and ask what they point to",
    "bloom.evaluate": "give a criterion, and ask what meets it",
    "bloom.create": "give a goal, and ask what achieves it",
    # Asked for "the cause" or "the best plan" alone, a writer offers several that are right.
    "bloom.choice.remember": "ask for the term that fits a definition",
    "bloom.choice.understand": "describe a concrete example without its name, and ask which term names it",
    "bloom.choice.apply": "give a case, and ask what the rule predicts",
    "bloom.choice.analyze": "contrast it with a related term, and ask which of the two has a property",
    "bloom.choice.evaluate": "give four claims, and ask which is correct",
    "bloom.choice.create": "give a goal, and ask what achieves it. The wrong options do the opposite",
    # An open "what follows?" has many wordings, and the samples must agree on one.
    "bloom.text.remember": "ask for the term that fits a definition",
    "bloom.text.understand": "describe an example without its name, and ask what it is called",
    "bloom.text.apply": "give a case, and ask which of two named outcomes follows",
    "bloom.text.evaluate": "name three candidates, and ask which meets a criterion",
    "bloom.text.create": "give a goal, and ask for the name of what achieves it",
    # Asked to compare or judge, a writer ends on "which one?", and that has no number for an answer.
    "bloom.computed.remember": "one step, with a basic fact or formula",
    "bloom.computed.understand": "turn a situation into a calculation",
    "bloom.computed.apply": "different operations in turn",
    "bloom.computed.analyze": "give a total and all parts but one, and ask for that one",
    "bloom.computed.evaluate": "compare two amounts, and ask by how much they differ",
    "bloom.computed.create": "give a goal and a rate, and ask what it takes to reach it",
    **{f"bloom.{name}.{level}": hint for name in ("label", "json") for level, hint in _INPUTS.items()},
    "bloom.sql.remember": "one table, one condition",
    "bloom.sql.understand": "a count, a sum or an average",
    "bloom.sql.apply": "a join of two tables",
    "bloom.sql.analyze": "a figure for each group",
    "bloom.sql.evaluate": "a comparison with an average or a maximum",
    "bloom.sql.create": "a join, a condition and a figure for each group",
    "bloom.code.remember": "one built-in operation",
    "bloom.code.understand": "one loop or condition",
    "bloom.code.apply": "an everyday rule",
    "bloom.code.analyze": "search, count or group",
    "bloom.code.evaluate": "check or compare values",
    "bloom.code.create": "build a result in several steps",
    **EXAMPLES,
}

# Said last in the prompt, or a small model explains its verdict at length.
CHECKING = {"wanted.verdict": "your verdict on this question, in one word, with no explanation"}

SOLVING = {
    "length.basic": "one to three short sentences",
    "length.advanced": "every step of the working",
    "length.json": "the object alone",
    "length.sql": "the query alone",
    "length.code": "the function alone, with its imports",
    "objection": f'If you cannot or will not answer, end with "Answer: {NO_ANSWER}".',
}

ALL = READING | KEYWORDS | WRITING | PASSAGES | CHECKING | SOLVING

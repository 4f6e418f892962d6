"""Plays every stage. It knows a stage by its inputs and output rule, which tuning a prompt doesn't change."""

import re
from dataclasses import dataclass
from random import Random

from tests.simulator import applied, documents, world

FORMAT_CUES = {
    "multiple-choice": "choice",
    "yes": "yes_no_maybe",
    "algebra": "math",
    "name": "text",
    "explain": "open",
}
CARE, TWIST, PLAIN = "Check the sum twice.", "Give each question a twist.", "Keep each question trivial."
"""What a prompt can change: fewer errors, questions that the student finds hard, and ones that nobody gets wrong."""


@dataclass(frozen=True)
class Teacher:
    """By default it errs on about a fifth of its samples, most of them on a hard fifth of the questions."""

    easy_error: float = 0.1
    hard_error: float = 0.6
    hard_share: float = 0.2
    unsound_share: float = 0.08
    """Of the questions that it writes with a key. No vote can tell them, and its check finds nine in ten."""
    steady_share: float = 0.04
    """The questions on which every sample gives the same wrong answer. Only the key can tell them."""

    def __call__(self, messages, rng):
        system = messages[0]["content"] if messages[0]["role"] == "system" else ""
        user = messages[-1]["content"]
        if "Format: <its name>" in system:
            format = next(
                (name for cue, name in FORMAT_CUES.items() if cue in field("Description", user).lower()), "number"
            )
            return f"Format: {format}, Level: {'expert' if 'graduate' in user.lower() else 'basic'}, Language: English"
        if "numbered list of keywords" in system:
            return list_keywords(user, rng)
        if "numbered list of scenes" in system:
            return "\n".join(f"{number}. {world.word(rng)} market" for number in range(1, 21))
        if "Reply with the translation" in system:
            return field("English", user)
        if "several_right" not in system and (reply := documents.play(system, user, rng)):
            return reply
        if field("Layout", system):
            return write_questions(system, user, rng, self.unsound_share)
        if "several_right" in system:
            return "unanswerable" if world.VAGUE in user and (rng.random() < 0.9 or CARE in system) else "sound"
        if "Group: <response numbers" in system:
            return group(user)
        if "Reply with the new instruction" in system:
            return f"{field('Current instruction', user)} {TWIST if 'writes' in field('The assistant', user) else CARE}"
        if "the name of one level" in system:
            return rng.choice(["apply", "analyze"])
        luck = Random(user.partition("\n")[0]).random()
        if luck > 1 - self.steady_share and world.TRIVIAL not in user:
            return answer(user, rng, right=False, off_by=1)
        error = (self.hard_error if luck < self.hard_share else self.easy_error) * (0.25 if CARE in system else 1)
        return answer(user, rng, right=rng.random() >= error or world.TRIVIAL in user)


def field(name, text):
    found = re.search(rf"^{name}: (.*)", text, re.M)
    return found[1] if found else ""


def list_keywords(user, rng):
    count = int(re.match(r"\d*", field("Wanted", user))[0] or 10)
    if "Passages:" in user:
        words = re.findall(r"[^\W\d_]{6,}", user.partition("Passages:")[2].partition("Wanted:")[0]) or ["text"]
        keywords = [f"{rng.choice(words).lower()} {rng.choice(world.TIERS[0])}" for _ in range(count)]
    else:
        top = max((world.TIER_OF[topic] for topic in world.topics_in(user)), default=0)
        tier = top + 1 if "Keywords to build on:" in user else max(top - 1, 0) if "prepare for:" in user else 0
        keywords = [world.keyword(rng, tier) for _ in range(count)]
    return "\n".join(f"{number}. {keyword}" for number, keyword in enumerate(keywords, 1))


def write_questions(system, user, rng, unsound_share=0):
    layout, wanted = field("Layout", system), field("Wanted", user)
    keywords = re.sub(r"\d", "", field("Keywords", user)).split("; ")
    if keywords == [""]:  # a baseline: it stays on a topic that it was shown
        keywords = [rng.choice(world.topics_in(user) or world.TIERS[0])]
    if written := applied.write(system, user, rng):
        return (
            "Question: {}\nAnswer: {}".format(*written)
            if "<question>" not in system
            else f"<question>{written[0]}</question>"
        )
    steers = re.findall(r"\b(yes|no|maybe)\b", wanted)
    questions, keyed = [], "<question>" not in system
    for index in range(int(re.match(r"\d*", wanted)[0] or 1)):
        question = world.problem(rng, keywords)
        question = (world.TRIVIAL if PLAIN in system else world.TWISTED if TWIST in system else "") + question
        if keyed and rng.random() < unsound_share:
            question = re.sub(r" \d+ ", world.VAGUE, question, count=1)
        key = right = world.total(question)
        if "options" in layout:  # like real writers, it likes to put the right one first
            question += "".join(f"\n{letter}. {right + more}" for more, letter in enumerate("ABCD"))
            key = "A"
        elif "yes-or-no" in layout:  # and to ask what is so
            key = (steers[index:] or ["yes"])[0]
            bound = {"yes": right - 1, "no": right + 1, "maybe": "the number sold"}[key]
            question = f"{question.partition(' How many')[0]} The tally was taken twice, and both agree. "
            question += f"Is that more than {bound}?"
        fact = "Fact: A total is the sum of its parts.\n" if "\nFact: <" in system else ""
        questions.append(
            f"{fact}Question: {question}\nAnswer: {key}" if keyed else f"<question>\n{question}\n</question>"
        )
    return "\n".join(questions)


def answer(user, rng, right, off_by=None):
    """A reply in the format that `user` asks for."""
    if reply := applied.answer(user, rng, right):
        return reply
    value = world.total(user) + (0 if right else off_by or rng.randint(1, 3))
    working = f"Adding the amounts one by one gives {value}."
    if options := re.findall(r"^([A-J])\. (.*)", user, re.M):
        letter = next((letter for letter, text in options if text == str(value)), rng.choice(options)[0])
        return f"{working}\nAnswer: {letter}"
    if bound := re.search(r"Is that more than (.*)\?", user):
        truth = "maybe" if not bound[1].isdigit() else "yes" if world.total(user) > int(bound[1]) else "no"
        return f"{working}\nAnswer: {truth if right else rng.choice(sorted({'yes', 'no', 'maybe'} - {truth}))}"
    if "\\boxed" in user:
        return f"{working} So the answer is $\\boxed{{{value}}}$."
    return f"{working}\nAnswer: {value}" if "Answer:" in user else f"Take each {world.word(rng)} in turn. {working}"


def group(user):
    groups = {}
    for number, value in re.findall(r"Response (\d+): .*?gives (\d+)", user, re.S):
        groups.setdefault(value, []).append(number)
    return "\n".join(f"Group: {', '.join(numbers)}" for numbers in groups.values()) or "Group: 1"

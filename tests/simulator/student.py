"""Does better the more correct and on-topic its demonstrations are."""

import re
from dataclasses import dataclass
from random import Random

from tests.simulator import world
from tests.simulator.teacher import answer


@dataclass(frozen=True)
class Student:
    base: float = 0.25
    from_correct: float = 0.3
    from_topic: float = 0.4

    def __call__(self, messages, rng):
        *turns, question = [message["content"] for message in messages if message["role"] != "system"]
        demos = list(zip(turns[::2], turns[1::2], strict=False))
        topics = set(world.topics_in(question))
        right = [asked for asked, reply in demos if re.search(rf"gives {world.total(asked)}\b", reply)]
        on_topic = any(topics & set(world.topics_in(asked)) for asked in right)
        # A wrong demonstration takes away what a right one gives.
        soundness = (2 * len(right) - len(demos)) / max(len(demos), 1)
        skill = self.base + self.from_correct * soundness + self.from_topic * on_topic
        # Like a real student, it finds the same items hard whatever it was shown, up to a little luck.
        difficulty = Random(question.partition("\n")[0]).random() + rng.gauss(0, 0.05)
        difficulty += (world.TWISTED in question) - 2 * (world.TRIVIAL in question)
        return answer(question, rng, right=difficulty < skill)

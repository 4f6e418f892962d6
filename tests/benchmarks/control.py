"""The positive control: trained on public GSM8K rows, a base student must beat its untrained self on MAWPS.

python -m tests.benchmarks.control DATA, where DATA holds gsm8k/train_first2000.jsonl and mawps/{singleop,addsub}.jsonl.
The other MAWPS files are kept as an untouched test set.
"""

import json
import random
import re
import sys
import time
from pathlib import Path

from ds2dspy.answers import get_format
from ds2dspy.evaluate.benchmarks import load_benchmark
from ds2dspy.evaluate.finetune import Finetune, Training
from ds2dspy.evaluate.scorer import Example
from ds2dspy.evaluate.stats import accuracy, paired_difference

NUMBER = get_format("number")


def gsm8k_examples(data, count):
    """The shortest training rows, without their calculator notes, ending as the number format asks."""
    lines = (data / "gsm8k" / "train_first2000.jsonl").read_text(encoding="utf-8").splitlines()
    rows = sorted(map(json.loads, lines), key=lambda row: len(row["question"] + row["answer"]))[:count]
    return [
        Example(NUMBER.ask(row["question"]), re.sub("<<.*?>>", "", row["answer"]).replace("####", "Answer:"))
        for row in rows
    ]


def mawps_items(data, count):
    items = [item for name in ("singleop", "addsub") for item in load_benchmark(data / "mawps" / f"{name}.jsonl")]
    return random.Random(0).sample(items, count)


class Stopwatch:
    """A `Progress` that adds up the wall and CPU seconds of each step."""

    def __init__(self):
        self.seconds = {}
        self.last = time.perf_counter(), time.process_time()

    def __call__(self, step, done=0, total=None):
        now = time.perf_counter(), time.process_time()
        wall, cpu = self.seconds.get(step, (0, 0))
        self.seconds[step] = wall + now[0] - self.last[0], cpu + now[1] - self.last[1]
        self.last = now

    def __str__(self):
        return ", ".join(f"{step} {wall:.1f} s ({cpu:.1f} CPU)" for step, (wall, cpu) in self.seconds.items())


def percent(interval):
    return "{:.1%} ({:.1%} to {:.1%})".format(*interval)


def main(data):
    items = mawps_items(data, 128)
    prompts = [NUMBER.ask(item.question) for item in items]
    scorer = Finetune("HuggingFaceTB/SmolLM2-360M", Training(max_new_tokens=96))
    right = {}
    for name, examples in ("before", []), ("after", gsm8k_examples(data, 160)):
        watch = Stopwatch()
        read = [NUMBER.read(reply) for reply in scorer.answer(examples, prompts, progress=watch)]
        right[name] = [a is not None and NUMBER.same(a, item.answer) for a, item in zip(read, items, strict=True)]
        print(f"{name}: {percent(accuracy(right[name]))}, unreadable {read.count(None) / len(read):.1%}. {watch}")
    gain = paired_difference(right["after"], right["before"])
    print(f"difference: {percent(gain)}")
    return 0 if gain.low > 0 else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

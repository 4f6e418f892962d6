"""Speed, memory, catches and false alarms of the duplicate and overlap screens.

python -m tests.benchmarks.duplicates FOLDER_OF_BENCHMARKS
"""

import json
import random
import sys
import time
import tracemalloc
from pathlib import Path

from ds2dspy.screen.duplicates import NearDuplicates
from ds2dspy.screen.overlap import Overlap


def questions(path, field="question"):
    return [json.loads(line)[field] for line in path.read_bytes().splitlines()]


def edited(text, rng, every):
    """A copy in another case and wrapping, with one word in `every` replaced or left out. Numbers stay."""
    words = text.split()
    plain = [place for place, word in enumerate(words) if word.isalpha()]
    for place in rng.sample(plain, min(len(plain), max(1, len(words) // every))):
        words[place] = rng.choice(["", "something"])
    return "Please answer: " + " ".join(words).upper()


def screen(texts):
    index, found = NearDuplicates(), []
    for position, text in enumerate(texts):
        index.add(position, text)
        index.earlier(position)
        found.append(index.earlier(position))
    return index, found


def speed(name, texts):
    for count in (10_000, 100_000):
        start = time.process_time()
        screen(texts[:count])
        print(f"{name}, {count:,}: {(time.process_time() - start) / count * 1000:.3f} ms a question")
    tracemalloc.start()
    _kept = screen(texts[:4_000])
    print(f"{name}: {tracemalloc.get_traced_memory()[0] / 4_000:,.0f} bytes a question")
    tracemalloc.stop()


def accuracy(name, benchmark, others, rng):
    total, overlap = len(benchmark), Overlap(benchmark)
    print(f"{name}: overlap in {sum(overlap.find(text) is not None for text in others)} of {len(others)} others")
    print(f"  duplicates among all {total + len(others)}: {sum(p is not None for p in screen(benchmark + others)[1])}")
    for every in (30, 10):
        copies = [edited(text, rng, every) for text in benchmark]
        overlaps = sum(overlap.find(text) is not None for text in copies)
        duplicates = sum(found is not None for found in screen(benchmark + copies)[1][total:])
        print(f"  one word in {every} edited: overlap {overlaps / total:.1%}, duplicate {duplicates / total:.1%}")


def main(folder):
    folder, rng = Path(folder), random.Random(0)
    test, train = questions(folder / "gsm8k/test.jsonl"), questions(folder / "gsm8k/train_first2000.jsonl")
    medqa = questions(folder / "medqa/phrases_no_exclude_test.jsonl")
    math = questions(folder / "math500/test.jsonl", "problem")
    accuracy("GSM8K test and train", test, train, rng)
    accuracy("MedQA halves", medqa[::2], medqa[1::2], rng)
    accuracy("MATH-500 halves", math[::2], math[1::2], rng)

    vocabulary = sorted({word for text in medqa for word in text.split() if word.isalpha()})
    template = "An analyst at a large pension fund reviews {} and {}. How does {} change the risk of the portfolio?"
    speed("word problems", [f"{rng.choice(train)} {rng.random()}" for _ in range(100_000)])
    speed("one template", [template.format(*rng.sample(vocabulary, 3)) for _ in range(100_000)])


if __name__ == "__main__":
    main(*sys.argv[1:])

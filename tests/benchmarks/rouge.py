"""CPU seconds of the baselines' ROUGE-L filter, which compares each question with all before it."""

import time

from ds2dspy.optimize.baselines.rouge import RougePool
from tests.simulator import world

if __name__ == "__main__":
    for size in (600, 6000):
        questions = [line["question"] for line in world.dev_set(size)]
        began = time.process_time()
        kept = sum(map(RougePool().admit, questions))
        print(f"{size:,} questions, {kept:,} admitted: {time.process_time() - began:.2f} s")

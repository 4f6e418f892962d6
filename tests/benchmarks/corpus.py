"""Time and memory to index a large corpus, and to open and search it again.

python -m tests.benchmarks.corpus FOLDER_OF_JSONL [MEGABYTES]
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from multiprocessing import Process
from pathlib import Path

import orjson

from ds2dspy.corpus import open_corpus

QUERY = "Multiple-choice questions on finance: bond duration, yield to maturity, inflation, portfolio risk, cash flow"


def write_text(seeds, path, size):
    """Repeat the seed documents with one word in 25 altered, so that passages differ and the vocabulary grows."""
    lines = [line for file in sorted(seeds.glob("*.jsonl")) for line in file.read_bytes().splitlines()]
    documents = [orjson.loads(line)["text"].split() for line in lines]
    rng = random.Random(0)
    with path.open("wb") as file:
        while file.tell() < size:
            words = rng.choice(documents).copy()
            for place in range(rng.randrange(25), len(words), 25):
                words[place] = f"{int(10 ** (rng.random() * 4)):x}{words[place]}"
            file.write(orjson.dumps({"text": " ".join(words)}) + b"\n")


def main(seeds, megabytes="1000"):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DS2DSPY_CACHE"] = scratch
        path = Path(scratch, "text.jsonl")
        writer = Process(target=write_text, args=(Path(seeds), path, float(megabytes) * 1e6))
        writer.start()
        writer.join()

        wall, cpu = time.perf_counter(), time.process_time()
        corpus = open_corpus([path])
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        sizes = {file.name: file.stat().st_size for file in Path(scratch).glob("indexes/*/*")}
        print(f"{path.stat().st_size / 1e6:,.0f} MB, {len(corpus):,} passages, {sizes['terms'] // 8:,} terms")
        print(f"index: {cpu:.1f} s CPU, {wall:.1f} s wall, {sum(sizes.values()) / 1e6:,.0f} MB on disk")
        print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:,.0f} MB")

        wall = time.perf_counter()
        open_corpus([path])
        print(f"open again: {(time.perf_counter() - wall) * 1000:.1f} ms")
        wall = time.perf_counter()
        again = "import sys; from ds2dspy.corpus import open_corpus; open_corpus(sys.argv[1:]); import time; "
        subprocess.run([sys.executable, "-c", again + "print(f'{time.process_time():.2f} s CPU')", path], check=True)
        print(f"{time.perf_counter() - wall:.2f} s wall to start Python, import and open again")

        cpu = time.process_time()
        for _ in range(20):
            corpus.search(QUERY, 5)
        print(f"search: {(time.process_time() - cpu) * 50:.1f} ms CPU")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""CPU time and peak memory of loading a benchmark file: `python -m tests.benchmarks.load_benchmark`."""

import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from ds2dspy.evaluate.benchmarks import load_benchmark

WRITERS = {
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    ".csv": pd.DataFrame.to_csv,
    ".parquet": pd.DataFrame.to_parquet,
    ".xlsx": pd.DataFrame.to_excel,
}

if __name__ == "__main__":
    options = {letter: f"The option under {letter}" for letter in "ABCD"}
    with TemporaryDirectory() as folder:
        for suffix, write in WRITERS.items():
            for count in (2_000, 20_000):
                path = Path(folder, f"{count}{suffix}")
                rows = [{"question": f"{'Some words. ' * 25}{n}?", "answer": "B"} | options for n in range(count)]
                write(pd.DataFrame(rows), path)
                start = time.process_time()
                assert len(load_benchmark(path)) == count
                seconds = time.process_time() - start
                tracemalloc.start()
                load_benchmark(path)
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                print(f"{suffix:9}{count:7,} rows {seconds:6.2f} s {peak / 1e6:5.0f} MB")

"""Streams records into a file of one type."""

import csv
import re
from collections.abc import Callable, Iterator
from io import TextIOWrapper
from itertools import chain, islice
from typing import IO, Any

import orjson

from ds2dspy.files import json_line

Record = dict[str, Any]
Writer = Callable[[IO[bytes], Iterator[Record]], None]

_BATCH = 5000
# A spreadsheet skips leading space, and takes full-width signs too. A plain negative number is no formula.
_FORMULA = re.compile(r"(?!-[0-9]+(\.[0-9]+)?\Z)([\t\r\n]|\s*[=+\-@＝＋－＠])")


def write_json_lines(file: IO[bytes], records: Iterator[Record]) -> None:
    file.writelines(map(json_line, records))


def write_json_array(file: IO[bytes], records: Iterator[Record]) -> None:
    file.write(b"[")
    file.writelines((b",\n" if place else b"\n") + orjson.dumps(record) for place, record in enumerate(records))
    file.write(b"\n]\n")


def write_csv(file: IO[bytes], records: Iterator[Record]) -> None:
    """Without the byte-order mark, Excel misreads every letter outside ASCII."""
    first = next(records)
    text = TextIOWrapper(file, encoding="utf-8-sig", newline="")
    table = csv.DictWriter(text, list(first), extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC)
    table.writeheader()
    table.writerows({name: _as_text(cell) for name, cell in record.items()} for record in chain([first], records))
    text.detach()


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_parquet(file: IO[bytes], records: Iterator[Record]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    text = pa.string()
    # Stated, since an empty list or a missing Bloom level shows no type.
    columns = {"id": text, "messages": pa.list_(pa.struct({"role": text, "content": text})), "question": text}
    columns |= {"options": pa.list_(text), "response": text, "answer": text, "bloom_level": text}
    schema = pa.schema(columns | {"keywords": pa.list_(text), "votes": pa.int64(), "samples": pa.int64()})
    with ParquetWriter(file, schema) as table:
        while batch := list(islice(records, _BATCH)):
            table.write_table(pa.Table.from_pylist(batch, schema))

"""Benchmark files as tables of rows, each of which knows its place in the file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from string import ascii_uppercase
from typing import Any
from zipfile import BadZipFile, ZipFile

import orjson

from ds2dspy.errors import UserError
from ds2dspy.evaluate.benchmarks.columns import find_columns, no_columns

MAX_BYTES = 100_000_000
HEADER_WITHIN = 30  # filled rows
PUBMEDQA_QUESTIONS = "ori_pqal.json"

Given = Mapping[str, str]
Cells = tuple[str, list[Any]]  # a place and the cells of its row


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    cells: dict[str, Any]
    fault: str = ""


def read_rows(path: Path, given: Given) -> list[Row]:
    """Every row of a file. The `given` column names help to find its header."""
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise UserError(f"{path}: can't read this kind of file. Save it as one of {', '.join(READERS)}.")
    try:
        _check_size(path, path.stat().st_size)
        return list(reader(path, given))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8 (in Excel: 'CSV UTF-8').") from error
    except (OSError, ValueError, KeyError, SyntaxError, BadZipFile) as error:  # how the parsers refuse a file
        raise UserError(f"Can't read {path} as {path.suffix}: {error}. Mend it or save it again.") from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path} holds over {MAX_BYTES // 10**6} MB. Take a sample of it as the benchmark.")


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig")


def _record(place: str, value: Any) -> Row:
    return Row(place, value) if isinstance(value, dict) else Row(place, {}, "is not a JSON object")


def _json(path: Path, given: Given) -> Iterator[Row]:
    """A JSON document or JSON Lines: each is often saved under the other's suffix."""
    text = _text(path)
    try:
        data = orjson.loads(text)
    except orjson.JSONDecodeError:
        if text.lstrip().startswith(("[", "{\n")):
            raise
        yield from _json_lines(text)
        return
    columns = find_columns(data, given) if isinstance(data, dict) else None
    if columns and isinstance(data[columns.question], list | dict):  # by column, as pandas saves it
        table = {name: dict(enumerate(cells)) if isinstance(cells, list) else cells for name, cells in data.items()}
        table = {name: cells for name, cells in table.items() if isinstance(cells, dict)}
        data = [{name: cells.get(key) for name, cells in table.items()} for key in table[columns.question]]
    elif isinstance(data, dict) and not columns:
        lists = [value for value in data.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        if len(lists) == 1:  # as in {"version": 1, "data": [...]}
            data = lists[0]
        elif keyed := _keyed(path, data):
            yield from keyed
            return
    for number, value in enumerate(data if isinstance(data, list) else [data], 1):
        yield _record(f"row {number}", value)


def _json_lines(text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield _record(f"line {number}", orjson.loads(line))
            except orjson.JSONDecodeError as error:
                yield Row(f"line {number}", {}, f"is not valid JSON ({error.msg})")


def _keyed(path: Path, data: dict[str, Any]) -> list[Row]:
    """PubMedQA's two files: rows by id, and an answer key that picks the test rows among them."""
    if all(isinstance(value, dict) for value in data.values()):
        return [Row(f"id {key}", value) for key, value in data.items()]
    if not all(key.isdigit() and isinstance(value, str) for key, value in data.items()):
        return []
    beside = path.with_name(PUBMEDQA_QUESTIONS)
    if beside == path or not beside.is_file():
        raise UserError(f"{path} holds only answers. Put {PUBMEDQA_QUESTIONS}, which has the questions, beside it.")
    answers = {f"id {key}": value for key, value in data.items()}
    rows = [  # in the questions' order, because the key is sorted by answer
        Row(row.place, row.cells | {"final_decision": answers.pop(row.place)})
        for row in read_rows(beside, {})
        if row.place in answers
    ]
    return rows + [Row(place, {}, f"is not in {PUBMEDQA_QUESTIONS}") for place in answers]


def _delimited(path: Path, given: Given) -> Iterable[Row]:
    text = _text(path)
    heads = {delimiter: list(islice(_cells(text, delimiter, strict=False), HEADER_WITHIN)) for delimiter in ",;\t|"}
    for delimiter, head in heads.items():
        if header := _header(head, given):
            return _under(header, _cells(text, delimiter, strict=True))
    if not heads[","]:
        return []
    raise no_columns(path, max((head[0][1] for head in heads.values() if head), key=len), given)


def _cells(text: str, delimiter: str, *, strict: bool) -> Iterator[Cells]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield f"line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {line} has a stray quotation mark or an overlong cell ({error})") from error


def _header(head: list[Cells], given: Given) -> tuple[int, list[str]] | None:
    """How many rows precede the data, and the columns' names."""
    # MMLU has no header: a question, its options, a letter. Its options may well read "input" and "output".
    width = len(head[0][1]) if head else 0
    letters = list(ascii_uppercase[: max(width - 2, 0)])
    keyed = [cells[-1] in letters and not str(cells[0]).isdigit() for _, cells in head]
    if 2 <= len(letters) <= 10 and keyed[0] and 2 * sum(keyed) > len(keyed) and not given:
        return 0, ["question", *letters, "answer"]
    for number, (_, cells) in enumerate(head, 1):
        if find_columns(names := _names(cells), given):
            return number, names
    return None


def _names(cells: list[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in cells]


def _under(header: tuple[int, list[str]], rows: Iterator[Cells]) -> Iterator[Row]:
    skip, names = header
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"two columns are headed {twice[0]!r}")
    for place, cells in islice(rows, skip, None):
        if any(_names(cells[len(names) :])):
            yield Row(place, {}, "has more cells than the header (put quotes round a cell that holds the separator)")
        elif _names(cells) != names:
            yield Row(place, dict(zip_longest(names, cells[: len(names)])))


def _plain_text(path: Path, given: Given) -> Iterable[Row]:
    """LogiQA's layout (a letter, the context, the question, four options, a blank line), or else a table."""
    lines = [(number, line.strip()) for number, line in enumerate(_text(path).split("\n"), 1) if line.strip()]
    starts = [at for at, (_, line) in enumerate(lines) if line in ("a", "b", "c", "d")]
    if starts[:1] != [0]:
        return _delimited(path, given)
    return [
        _logiqa(f"line {lines[start][0]}", [line for _, line in lines[start:end]])
        for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)
    ]


def _logiqa(place: str, lines: list[str]) -> Row:
    if len(lines) != 7:
        return Row(place, {}, "should be followed by a context, a question and four options, a line each")
    answer, context, question, *options = lines
    # Some problems list their options as A, C, B, D, and the key goes by the label.
    if sorted(option[:2] for option in options) == ["A.", "B.", "C.", "D."]:
        options.sort()
    # Translation changed the sign after some labels, and moved others into the sentence ("Researcher C.Wang").
    options = [
        re.sub(rf"^{label}[.?]\s*|^{label.lower()}\.|\b{label}\.", "", option, count=1)
        if f"{label}." in option or not option.startswith(f"{label} ")
        else option[2:]
        for label, option in zip("ABCD", options, strict=True)
    ]
    return Row(place, {"context": context, "question": question, "options": options, "answer": answer})


def _parquet(path: Path, given: Given) -> Iterator[Row]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        size = number = 0
        for batch in file.iter_batches(256):
            _check_size(path, size := size + batch.nbytes)
            for cells in batch.to_pylist():
                yield Row(f"row {(number := number + 1)}", cells)


def _workbook(path: Path, given: Given) -> Iterator[Row]:
    """The first sheet that has a benchmark's header."""
    from openpyxl import load_workbook

    with ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as file:
        sheets = {
            sheet.title: list(_sheet_cells(sheet)) for sheet in load_workbook(file, read_only=True, data_only=True)
        }
    headers = {title: header for title, rows in sheets.items() if (header := _header(rows[:HEADER_WITHIN], given))}
    if len(headers) > 1:
        raise UserError(f"{path} has questions in several sheets ({', '.join(headers)}). Save each as its own file.")
    if not headers:
        raise no_columns(path, next((_names(rows[0][1]) for rows in sheets.values() if rows), []), given)
    [(title, header)] = headers.items()
    return _under(header, iter(sheets[title]))


def _sheet_cells(sheet: Any) -> Iterator[Cells]:
    sheet.reset_dimensions()  # some programs record too small a range
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells = [
            f"{cell.value * 100:.10g}%"
            if type(cell.value) in (int, float) and "%" in cell.number_format
            else cell.value
            for cell in row
        ]
        if any(_names(cells)):
            yield f"row {number}", cells


READERS: dict[str, Callable[[Path, Given], Iterable[Row]]] = {
    ".jsonl": _json,
    ".ndjson": _json,
    ".json": _json,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _plain_text,
    ".parquet": _parquet,
    ".xlsx": _workbook,
}

"""A query on the user's SQLite file."""

import re
from functools import cached_property
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from ds2dspy.answers.database import rows_of, sample_values, schema_of
from ds2dspy.answers.running import EMPTY, FAILED, Outcome, Running, rounded
from ds2dspy.errors import UserError
from ds2dspy.specs import MAX_SPEC

_QUERY = re.compile(r"(?:\s|--[^\n]*+|/\*(?s:.*?)\*/)*+(?:select\b|with\s+(?:recursive\b|\S+?\s*(?:\(|as\b)))", re.I)
# "Order" alone is as often a thing that was bought.
_ASKS_ORDER = re.compile(
    r"\bsort(?:ed|ing)?\b(?! of)|\b(?:ascend|descend|alphabetical|chronological|arrange)"
    r"|\branked\b|(?:^|[.,] |and )rank\b"
    r"|\b(?:in|reverse|\w+creasing) order\b(?! to| #?\d)|\border(?:ed)? (?:them |these |the (?:\w+ ){1,2})?by\b"
    r"(?! (?-i:[A-Z])| (?:an? |each |the )?(?:customer|client|user)s?\b(?! name| id))"
    r"|\b(?:\w+est|most|least|high|low|a)(?: \w+)? to (?:the )?(?:\w+est|most|least|high|low|z)\b"
    r"|\b(?:\w+est|most|least)(?: \w+){0,2} first\b|\bstarting (?:with|from) the (?:\w+est|most|least)\b"
    r"|\borden(?:ad|a\b|e\b| )|\bordre\b|\btri(?:ez|és?|ées?)\b|\bsortier|[fb]steigend|\bordina[t ]|crescente\b"
    r"|сортир|по (?:убыванию|возрастанию)|排序|[升降]序|[昇降]順|정렬",
    re.I,
)


class Sql(Running):
    name = "sql"
    fence = "sql"
    key_labels = "sql|query|solution"
    layout = (
        "one question in plain words that says which columns it wants, and as its answer one SQLite query on these "
        "tables, with values like those below them"
    )
    instruction = "Answer with one SQLite query on the tables above, in a code block and with no explanation."
    advanced_instruction = instruction
    unfit = "does not run on the task's database"

    @cached_property
    def shown(self) -> str:
        return schema_of(self.spec) if self.spec else ""

    @cached_property
    def for_writer(self) -> str:
        """A question about a value that the database lacks has an empty result."""
        columns = sample_values(self.spec) if self.spec else ()
        values = "".join(f"\n{column}: {', '.join(map(repr, values))}" for column, values in columns if values)
        return self.shown + (values if len(values) <= MAX_SPEC else values[:MAX_SPEC].rpartition("\n")[0])

    @cached_property
    def keywords(self) -> tuple[str, ...]:  # type: ignore[override]
        """The columns. Asked for topics, a model names data that the tables don't hold."""
        return tuple(column for column, _ in sample_values(self.spec)) if self.spec else ()

    def require(self) -> None:
        super().require()
        if not Path(self.spec).is_file():
            raise UserError(f"There is no file {self.spec}. Give a SQLite file as --database.")
        schema_of(self.spec)
        if not any(sample_values(self.spec)):
            raise UserError(f"The database {self.spec} has no rows, so no query could be checked. Give one with data.")

    def is_answer(self, code: str) -> bool:
        return bool(_QUERY.match(code))

    def run(self, answer: str) -> Outcome:
        """The names and the order of the columns don't count."""
        if (rows := rows_of(self.spec, answer)) is None:
            return FAILED
        # A count or a sum over no rows is as empty: any wrong condition gives it too.
        if not any(value is not None and (value != 0 or len(rows) > 1) for row in rows for value in row):
            return EMPTY
        columns = [list(map(_plain, column)) for column in zip(*rows, strict=True)]
        lines = list(map("\t".join, zip(*sorted(columns, key=sorted), strict=True)))
        ordered = _ASKS_ORDER.search(self.question)
        return Outcome(xxh3_128_hexdigest("\n".join(lines if ordered else sorted(lines)).encode()))


def _plain(value: object) -> str:
    return repr(rounded(value) if isinstance(value, float) else value)

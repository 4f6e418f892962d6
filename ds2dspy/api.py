"""The Python API. The command line calls these same functions."""

from pathlib import Path
from typing import Any

import dspy

from ds2dspy.output.run import Run
from ds2dspy.session import Watch, check_rows, open_session
from ds2dspy.settings import DEFAULT_ROWS, Options
from ds2dspy.task import Task


def generate(
    task: str | Path | Task | None = None,
    *,
    out: str | Path,
    rows: int = DEFAULT_ROWS,
    lm: dspy.BaseLM | None = None,
    watch: Watch | None = None,
    **options: Any,
) -> Run:
    """Write `rows` rows for `task` into the folder `out`. The same call again resumes from its store.

    `options` are the fields of `Options`, which are the command's flags. If the run ends short, the result's
    `stopped` says why. What the user must fix raises `UserError`.
    """
    check_rows(rows)
    with open_session(task, out, Options.parse(options), lm=lm, watch=watch) as session:
        return session.write(session.program, rows)

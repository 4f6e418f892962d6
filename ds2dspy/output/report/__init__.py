"""One self-contained page about a folder. A section is a template, and a function that reads its facts."""

import logging
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path, PureWindowsPath

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pydantic_core import to_json

from ds2dspy.files import replacing, user_path
from ds2dspy.output.backups import with_backup
from ds2dspy.output.coverage import ARRIVALS
from ds2dspy.output.edits import BrokenEdit, blaming_edits
from ds2dspy.output.report import browser, charts, dataset, results
from ds2dspy.output.report.data import ReportData
from ds2dspy.output.run import Run

log = logging.getLogger(__name__)

_CANDIDATES = ["dataset.jsonl", "dropped.jsonl"]
SECTIONS = {
    "study": ("Study", results.study, ["study.json", "summary.csv"]),
    "funnel": ("From candidates to rows", dataset.funnel, [*_CANDIDATES, "run.json"]),
    "evaluations": ("Evaluation", results.evaluations, [results.EVALUATIONS]),
    "compiled": ("Compile", results.compiled, ["trials.csv", "compile.json", "run.json"]),
    "documents": ("Documents", results.documents, [ARRIVALS, "run.json"]),
    "shape": ("What the rows are like", dataset.shape, _CANDIDATES),
    "keywords": ("Keywords", dataset.keywords, ["keywords.jsonl", *_CANDIDATES]),
    "browser": ("Rows and votes", browser.facts, [*_CANDIDATES, "samples.jsonl"]),
}
"""By template: a title, its facts, and patterns of the files that it reads. It appears when the first has a match."""


def write_report(folder: str | Path | Run) -> Path:
    """Write report.html into the folder of a run or a study."""
    data = ReportData(folder.folder if isinstance(folder, Run) else user_path(folder))
    page = render(data)
    with with_backup(data.folder, "report.html"), replacing(path := data.folder / "report.html") as file:
        file.write(page.encode())
    return path


def render(data: ReportData) -> str:
    heading, environment = data.heading, _environment()
    shown = [(name, title) for name, (title, _, reads) in SECTIONS.items() if any(data.folder.glob(reads[0]))]
    if data.served:  # a review is about the rows
        shown = shown[-1:] if data.is_partial else shown[-1:] + shown[:-1]
    sections = [(name, title, _section(name, data, environment)) for name, title in shown]
    style, script = _text("page.css"), _text("page.js") + _text("review.js") * data.served
    code = {"style": style, "script": script, "script_hash": b64encode(sha256(script.encode()).digest()).decode()}
    with blaming_edits(data.folder, "run.json", "study.json"):
        page = environment.get_template("page.html")
        return page.render(code, heading=heading, sections=sections, served=data.served)


def _text(name: str) -> str:
    return files(__name__).joinpath("templates", name).read_text("utf-8")


def _section(name: str, data: ReportData, environment: Environment) -> Markup:
    """An edited file that can't be shown costs only its sections."""
    title, facts, reads = SECTIONS[name]
    try:
        with blaming_edits(data.folder, *reads):
            return Markup(environment.get_template(f"{name}.html").render(facts(data)))
    except BrokenEdit as error:
        log.warning(notice := f"The section '{title}' is left out: {error}")
        return Markup('<p class="notice">{}</p>').format(notice)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals["charts"] = charts
    environment.policies.update({"json.dumps_function": lambda value: to_json(value).decode(), "json.dumps_kwargs": {}})
    environment.filters.update(
        number=charts.number,
        percent="{:.1%}".format,
        points=lambda share: f"{100 * share:+.1f}",
        dollars=lambda cost: f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${charts.number(cost)}",
        # A page gets passed on, so it names no folder of this machine. This class splits at both kinds of slash.
        file_name=lambda path: PureWindowsPath(path).name or path,
    )
    return environment

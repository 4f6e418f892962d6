"""One self-contained page about a folder. A section is a template, and a function that reads its facts."""

import logging
from base64 import b64encode
from collections.abc import Callable
from hashlib import sha256
from importlib.resources import files
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, UndefinedError
from markupsafe import Markup

from ds2dspy.files import replacing
from ds2dspy.output.earlier import rewriting
from ds2dspy.output.report import browser, charts, compiled, dataset, evaluations, keywords, study
from ds2dspy.output.report.subject import Subject
from ds2dspy.output.run import Run

log = logging.getLogger(__name__)


class Section(NamedTuple):
    title: str
    template: str
    needs: str
    """It appears when a file matches this pattern."""
    facts: Callable[[Subject], dict[str, Any]]


SECTIONS = [
    Section("Study", "study", "study.json", study.facts),
    Section("From candidates to rows", "funnel", "dataset.jsonl", dataset.funnel),
    Section("Evaluation", "evaluations", evaluations.FILES, evaluations.facts),
    Section("Compile", "compiled", "trials.csv", compiled.facts),
    Section("What the rows are like", "shape", "dataset.jsonl", dataset.shape),
    Section("Keywords", "keywords", "keywords.jsonl", keywords.facts),
    Section("Rows and votes", "browser", "dataset.jsonl", browser.facts),
]


def write_report(folder: str | Path | Run) -> Path:
    """Write report.html into the folder of a run or a study."""
    subject = Subject(folder.folder if isinstance(folder, Run) else Path(folder))
    heading = study.read(subject.folder) if (subject.folder / "study.json").exists() else subject.run.summary
    environment = _environment()
    sections = {each: _render(each, subject, environment) for each in SECTIONS if any(subject.folder.glob(each.needs))}
    style, script = (files(__name__).joinpath("templates", name).read_text("utf-8") for name in ("page.css", "page.js"))
    page = environment.get_template("page.html").render(
        heading=heading,
        sections=sections,
        style=Markup(style),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    path = subject.folder / "report.html"
    with rewriting(subject.folder, path.name), replacing(path) as file:
        file.write(page.encode())
    return path


def _render(section: Section, subject: Subject, environment: Environment) -> Markup:
    """An edited side file costs its own section, and not the run that ends with this report."""
    try:
        return Markup(environment.get_template(f"{section.template}.html").render(section.facts(subject)))
    except (LookupError, TypeError, ValueError, AttributeError, UndefinedError) as error:
        notice = f"The section '{section.title}' is left out: {section.needs} is not as ds2dspy wrote it"
        log.warning("%s (%s: %s).", notice, type(error).__name__, error)
        return Markup('<p class="notice">{}.</p>').format(notice)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals["charts"] = charts
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters.update(
        number=charts.number,
        percent="{:.1%}".format,
        points=lambda share: f"{100 * share:+.1f}",
        dollars=lambda cost: f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${charts.number(cost)}",
        # A page gets passed on, so it names no folder of this machine. This class splits at both kinds of slash.
        file_name=lambda path: PureWindowsPath(path).name or path,
    )
    return environment

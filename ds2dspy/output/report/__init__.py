"""One self-contained page about a folder."""

from pathlib import Path

from jinja2 import Environment, PackageLoader

from ds2dspy.files import replacing
from ds2dspy.output.run import Run


def write_report(folder: str | Path | Run) -> Path:
    """Write report.html into the folder of a run or a study."""
    folder = folder.folder if isinstance(folder, Run) else Path(folder)
    run = None if (folder / "study.json").exists() else Run(folder)
    page = Environment(loader=PackageLoader(__name__), autoescape=True).get_template("page.html")
    with replacing(folder / "report.html") as file:
        file.write(page.render(run=run).encode())
    return folder / "report.html"

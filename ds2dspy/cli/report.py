"""Write DIR/report.html, one page about a run or a study that works offline."""

from argparse import ArgumentParser

from ds2dspy.cli.display import live, printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder of a run or a study")


def run(folder: str) -> None:
    from ds2dspy.output.report import write_report

    with live():
        path = write_report(folder)
    print(printable(f"Wrote {path}"))

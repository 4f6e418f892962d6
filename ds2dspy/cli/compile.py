"""Tune the prompts, the vote and the depth against a dev set, then write the dataset."""

from argparse import ArgumentParser
from typing import Any

from ds2dspy.cli.display import live, printable
from ds2dspy.cli.flags import add_generate_options, add_ray, add_student
from ds2dspy.cli.generate import finish


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="DIR", help="the run folder; the same command again resumes")
    parser.add_argument("--dev", metavar="BENCHMARK", help="questions and answers to tune on: a file or a name")
    parser.add_argument("--recipe", metavar="FILE", help="these options in TOML, and what to search; flags override it")
    group = parser.add_argument_group(
        "the search", "--votes, --tau or --depth fixes that setting, and it isn't searched"
    )
    group.add_argument("--trials", metavar="T", help="settings to try in all; a larger number goes on (30)")
    group.add_argument("--trial-rows", metavar="R", help="rows that each trial builds (50)")
    group.add_argument("--prompts", metavar="NAME", help="the prompt optimiser: gepa, mipro or none (gepa)")
    group.add_argument("--prompt-calls", metavar="K", help="generator calls that it may take (600)")
    group.add_argument("--margin", metavar="X", help="the accuracy that a cheaper setting may cost (0.03)")
    group.add_argument("--draws", metavar="D", help="fresh sets of rows that confirm a finalist (3)")
    group.add_argument("--dev-size", metavar="K", help="the most dev items to use (1000)")
    add_ray(parser)
    add_student(parser)
    add_generate_options(parser)


def run(**arguments: Any) -> None:
    from ds2dspy.compile import compile_program

    with live() as watch:
        compiled = compile_program(**arguments, watch=watch)
    print(printable(compiled.verdict))
    for name, report in compiled.summary["prompts"].items():
        print(printable(f"  {name}: {report['note']}"))
    print(f"The program is in {compiled.program}, and the trials are in {compiled.run.folder / 'trials.csv'}")
    finish(compiled.run, in_all=True)

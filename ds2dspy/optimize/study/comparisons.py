"""The tables that compare arms."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import fmean

from ds2dspy.optimize.study.cells import Cell, grouped
from ds2dspy.optimize.study.section import Plot, Section, dot, interval, number, percent

_ACCURACY = "Accuracy (%)"


def scores(cells: Sequence[Cell]) -> Iterator[Section]:
    for (task, student), rivals in grouped(cells, lambda cell: (cell.task, cell.student.label)).items():
        scored = [cell for cell in rivals if cell.scored]
        if not scored:
            continue
        if len({cell.rows for cell in rivals if cell.arm.shots is None}) > 1:
            dots = [dot(cell.arm.name, cell.rows, cell.accuracy) for cell in scored if cell.arm.shots is None]
            plot = Plot("lines", "Rows", _ACCURACY, dots)
        else:
            plot = Plot("intervals", "Arm", _ACCURACY, [dot(student, cell.arm.name, cell.accuracy) for cell in scored])
        yield Section(
            f"Scores: {task}, {student}",
            f"Percent of {len(scored[0].by_item):,} items, averaged over the runs. A difference is the arm minus "
            f"'{rivals[0].arm.name}' on the same items. The 95% intervals cover the choice of items, and SD is the "
            "spread between the seeds' runs: a difference must clear both.",
            ["Arm", "Rows", "Accuracy", "Difference", "Runs", "SD", "Unreadable"],
            [[cell.arm.name, _rows(cell), *_figures(cell)] for cell in rivals],
            plot,
        )


def _rows(cell: Cell) -> str:
    return f"{cell.rows:,}" if cell.kept == cell.rows else f"{cell.kept:,} of {cell.rows:,}"


def _figures(cell: Cell) -> list[str]:
    if not cell.scored:
        return ["not scored", "", "", "", ""]
    spread = [str(len(cell.runs)), percent(cell.seed_spread)]
    return [interval(cell.accuracy), interval(cell.difference, "+.1f"), *spread, percent(cell.unreadable)]


def across_tasks(cells: Sequence[Cell]) -> Iterator[Section]:
    tasks = list(grouped(cells, lambda cell: cell.task))
    for student, own in grouped(cells, lambda cell: cell.student.label).items():
        if len(tasks) > 1 and any(cell.scored for cell in own):
            rows = []
            for (arm, size), line in grouped(own, lambda cell: (cell.arm.name, cell.rows)).items():
                values = [cell.accuracy.value if cell.scored else None for cell in line]
                mean = None if None in values else fmean(value or 0 for value in values)
                rows.append([arm, f"{size:,}", *map(percent, [*values, mean])])
            yield Section(f"All tasks: {student}", "Accuracy in percent.", ["Arm", "Rows", *tasks, "Mean"], rows)


def student_sizes(cells: Sequence[Cell]) -> Iterator[Section]:
    largest = max((cell.rows for cell in cells if cell.arm.shots is None), default=0)
    sized = [c for c in cells if c.student.size and c.scored and (c.rows == largest or c.arm.shots is not None)]
    for task, own in grouped(sized, lambda cell: cell.task).items():
        if len({cell.student.size for cell in own}) > 1:
            own.sort(key=lambda cell: cell.student.size or 0)
            dots = [dot(cell.arm.name, cell.student.size or 0, cell.accuracy) for cell in own]
            yield Section(
                f"Student size: {task}",
                "Accuracy in percent, with 95% intervals over the items.",
                ["Student", "Billion parameters", "Arm", "Accuracy"],
                [[c.student.label, number(c.student.size, "g"), c.arm.name, interval(c.accuracy)] for c in own],
                Plot("lines", "Billion parameters", _ACCURACY, dots),
            )


def datasets(cells: Sequence[Cell]) -> Iterator[Section]:
    specs = {
        "Kept": ("keep_rate", ".1%"),
        "Calls a row": ("calls_per_row", ",.2f"),
        "Tokens a row": ("tokens_per_row", ",.0f"),
        "$ a row": ("cost_per_row", ".5f"),
        "Distinct bigrams": ("distinct_bigrams", ".1%"),
        "Verb-noun pairs": ("verb_noun_pairs", ",.0f"),
    }
    taught = [cell for cell in cells if cell.student is cells[0].student and cell.arm.shots is None]
    for task, own in grouped(taught, lambda cell: cell.task).items():
        shown = {title: spec for title, spec in specs.items() if any(cell.measure(spec[0]) for cell in own)}
        yield Section(
            f"Cost and diversity: {task}",
            "Means over the seeds. Calls and tokens are the generator's for each kept row, as if the arm ran alone. "
            "Diversity is of the questions, and compares only between equal numbers of rows."
            + ("" if "Verb-noun pairs" in shown else " Verb-noun pairs need English, spaCy and en_core_web_sm."),
            ["Arm", "Rows", *shown],
            [[c.arm.name, _rows(c), *(number(c.measure(name), spec) for name, spec in shown.values())] for c in own],
        )


def scorer_agreement(cells: Sequence[Cell]) -> Iterator[Section]:
    import pandas

    rows = []
    for task, own in grouped((c for c in cells if c.scored and c.arm.shots is None), lambda cell: cell.task).items():
        for pair in combinations(grouped(own, lambda cell: cell.student.label).values(), 2):
            columns = [{f"{cell.arm.name} {cell.rows}": cell.accuracy.value for cell in one} for one in pair]
            both = pandas.DataFrame(dict(enumerate(columns))).dropna()
            if pair[0][0].student.scorer == pair[1][0].student.scorer or len(both) < 2:
                continue
            orders = [(a - c) * (b - d) for (a, b), (c, d) in combinations(both.to_numpy().tolist(), 2)]
            counts = [sum(order > 0 for order in orders), sum(order < 0 for order in orders), orders.count(0)]
            rho = both.corr(method="spearman").iloc[0, 1]
            names = [one[0].student.label for one in pair]
            rows.append([task, *names, str(len(both)), "" if pandas.isna(rho) else f"{rho:+.2f}", *map(str, counts)])
    if rows:
        yield Section(
            "Do the scorers rank the datasets alike?",
            "The last columns count pairs of datasets. Few datasets show little: by chance, two rankings are the "
            "same once in 6 times with three datasets, and once in 24 with four.",
            ["Task", "One", "Other", "Datasets", "Spearman", "Same order", "Reversed", "Tied"],
            rows,
        )

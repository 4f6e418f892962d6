"""The process behind `algebra.equal`: a JSON pair of expressions a line in, one byte out. Run as a script."""

import json
import os
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

CPU_SECONDS = 2  # CPU time, so that a busy machine gives the same verdicts


@lru_cache(1024)
def _parse(text: str) -> Any:
    from math_verify import LatexExtractionConfig, LatexNormalizationConfig, parse
    from sympy import Float, Rational

    # Left to itself, math-verify drops what looks like a unit (the m of 5m) and rounds decimals to six places.
    keep_units = LatexNormalizationConfig(
        basic_latex=True, units=False, malformed_operators=True, nits=True, boxed="all"
    )
    config = LatexExtractionConfig(boxed_match_priority=0, normalization_config=keep_units)
    (value,) = parse(rf"\boxed{{{text}}}", [config], "no_fallback", "first_match", parsing_timeout=None)
    return value.xreplace({number: Rational(str(number)) for number in value.atoms(Float)})


def _equal(a: str, b: str) -> bool:
    from math_verify import verify

    x, y = _parse(a), _parse(b)
    if getattr(x, "is_number", False) and getattr(y, "is_number", False):
        # Its tolerance is absolute, so all tiny numbers would be equal.
        near_x, near_y = x.doit().evalf(40), y.doit().evalf(40)
        if near_x.is_finite and near_y.is_finite and near_x and near_y:
            return bool(abs(near_x - near_y) <= abs(near_x) / 10**35 and (x - y).doit().equals(0) is not False)
    # One direction alone matches a piece of an equation: 2x + z = 1 against 1.
    return all(verify(*pair, numeric_precision=100, timeout_seconds=None) for pair in ((x, y), (y, x)))


def main() -> None:
    replies, sys.stdout = sys.stdout.fileno(), sys.stderr
    _equal("x + 1", "1 + x")  # the imports and the parser's tables, outside any time limit
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # a lower limit is already set
            resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    os.write(replies, b"1")
    for line in sys.stdin:
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # unhandled, so it ends the process even inside C code
        verdict = False
        with suppress(Exception):  # what can't be parsed or evaluated equals nothing
            verdict = _equal(*json.loads(line))
        os.write(replies, b"1" if verdict else b"0")


if __name__ == "__main__":
    main()

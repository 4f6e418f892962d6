"""Studies: arms on the one pipeline, compared at equal row counts and over several seeds."""

from ds2dspy.optimize.study.results import Study
from ds2dspy.optimize.study.running import run_study

__all__ = ["Study", "run_study"]

"""The methods that DS²-Instruct is compared with. Each writes its own questions, and shares all the rest."""

from ds2dspy.optimize.baselines.base import Baseline
from ds2dspy.optimize.baselines.explore_instruct import ExploreInstruct
from ds2dspy.optimize.baselines.format_only import FormatOnly
from ds2dspy.optimize.baselines.instruct_mix import InstructMix
from ds2dspy.optimize.baselines.self_instruct import SelfInstruct

__all__ = ["BASELINES", "Baseline", "ExploreInstruct", "FormatOnly", "InstructMix", "SelfInstruct"]

BASELINES: dict[str, type[Baseline]] = {
    "self_instruct": SelfInstruct,
    "instruct_mix": InstructMix,
    "explore_instruct": ExploreInstruct,
    "format_only": FormatOnly,
}

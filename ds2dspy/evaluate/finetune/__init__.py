"""The `finetune` scorer. Importing it loads no torch: that waits for the first check or answer."""

from ds2dspy.evaluate.finetune.scorer import Finetune
from ds2dspy.evaluate.finetune.settings import Training

__all__ = ["Finetune", "Training"]

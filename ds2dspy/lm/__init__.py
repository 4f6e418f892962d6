"""Everything between a DSPy predictor and a model's server."""

import os

# Else the first call through a plain `dspy.LM` downloads a price table from GitHub.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")

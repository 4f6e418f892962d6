"""A planted world served as chat completions. It proves the machinery, and says nothing about real models."""

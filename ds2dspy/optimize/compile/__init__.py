"""The steps of compile: tune the prompts, search the settings, confirm a choice."""

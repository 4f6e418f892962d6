"""From one task description to an instruction-tuning dataset."""

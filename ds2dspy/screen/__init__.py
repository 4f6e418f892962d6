"""Checks that a question passes before its vote is paid for."""

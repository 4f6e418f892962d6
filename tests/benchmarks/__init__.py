"""Measurements, run by hand as `python -m tests.benchmarks.NAME`. They are not tests."""

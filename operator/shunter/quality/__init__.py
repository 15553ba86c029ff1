"""Measuring and improving answers: profiling, evaluation and attribution."""

"""Measures Profiles from examples, through the engine's own questions and verifiers."""

"""Shunter with no cluster: files take the place of the API server, and all else is the same code."""

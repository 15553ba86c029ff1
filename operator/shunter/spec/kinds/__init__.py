"""The three kinds as pydantic models: the one source of CRDs, offline validation and reference pages."""

"""Durable runs under faults, and what they cost."""

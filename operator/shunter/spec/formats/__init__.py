"""Versioned formats and names that processes of different releases exchange."""

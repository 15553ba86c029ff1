"""Logs that other systems wrote."""

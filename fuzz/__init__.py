"""Fuzzes the parsers that Shunter has of its own. Run it with `make fuzz`."""

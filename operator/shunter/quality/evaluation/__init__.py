"""Examples and how answers to them are graded."""

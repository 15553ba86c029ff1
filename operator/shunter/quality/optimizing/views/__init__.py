"""A report for people. Only the page quotes recorded content."""

"""The SQL database of trajectories: SQLite or PostgreSQL, with the same behaviour."""

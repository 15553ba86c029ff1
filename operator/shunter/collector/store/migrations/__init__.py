"""Alembic migrations. A released one never changes; add another, and name it in `database.HEAD`."""

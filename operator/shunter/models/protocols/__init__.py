"""A module for each API: what a request needs of a backend, and what its reply says. It does no I/O."""

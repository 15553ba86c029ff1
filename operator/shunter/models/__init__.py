"""The one way to a model: the caller, a module for each API, and the transport."""

"""A workflow as a graph: templates, static checks and the demanded set. Nothing here does I/O."""

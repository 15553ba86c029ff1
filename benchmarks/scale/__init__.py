"""The controller on a real API server: many workflows in one namespace, and many teams on one fleet."""

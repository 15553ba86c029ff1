"""What attributions teach: a better judge, and better figures for the planner."""

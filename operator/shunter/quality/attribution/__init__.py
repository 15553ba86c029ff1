"""Who broke the run: rules, a judge and replays. It knows a router only by its HTTP routes."""

"""`shunter demo`: the real planner and router, on simulated backends or on the user's own."""

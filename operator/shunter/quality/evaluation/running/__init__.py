"""`shunter eval` at work: where cases run, how they are paid for once, and how the report is shown."""

"""`shunter optimize`: from recorded calls to a cheaper plan, with a bound on what changes."""

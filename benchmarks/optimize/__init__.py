"""`shunter optimize`, from recorded calls to routed answers."""

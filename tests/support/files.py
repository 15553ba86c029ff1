"""Where the recorded replies and the released formats are."""

from testbed import REPOSITORY

CAPTURES = REPOSITORY / "tests" / "captures"
CONTRACTS = REPOSITORY / "tests" / "contracts"

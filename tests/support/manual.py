"""The manual's pages, and the commands in them."""

import re

from tests.support.cli import EXAMPLES

ROOT = EXAMPLES.parent


def shell_of(text):
    return "\n".join(re.findall(r"```(?:sh)?\n(.*?)```", text, re.S))

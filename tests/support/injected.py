"""Manifests as `shunter inject` reads and prints them."""

import json

from typer.testing import CliRunner

from shunter.cli.main import app
from shunter.spec.manifests.documents import read_documents


def stream(*documents):
    return "".join(f"---\n{d if isinstance(d, str) else json.dumps(d) + chr(10)}" for d in documents)


def inject(text, *flags):
    return CliRunner().invoke(app, ["inject", "-f", "-", *flags], input=text, catch_exceptions=False)


def values(text):
    return [document.root.value for document in read_documents(text, "output")]

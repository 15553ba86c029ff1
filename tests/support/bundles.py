"""Bundles for a router to mount, usable and not."""

import json
from functools import cache

from shunter.spec.formats.bundle import digest
from tests.support.factories import compiled
from tests.support.tenant import saying


@cache
def bundle(word, at):
    return compiled(saying(word), now=at).release.text


def from_a_later_release(change):
    content = json.loads(bundle("later", 9))
    del content["revision"], content["publishedAt"]
    change(content)
    return json.dumps(content | {"revision": digest(content), "publishedAt": 9})


UNUSABLE = {
    "format 2": lambda: from_a_later_release(lambda content: content.update(format=2)),
    "teleport": lambda: from_a_later_release(lambda content: content["features"].append("teleport")),
    "workflow.novelty": lambda: from_a_later_release(lambda content: content["workflow"].update(novelty=1)),
    "does not match": lambda: bundle("later", 9).replace("later", "altered"),
    "not a plan bundle": lambda: bundle("later", 9)[:50],
}

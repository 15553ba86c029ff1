"""Which bundle a router serves, and when it is ready."""

import json
from functools import cache

import pytest

from shunter.router.catalog import Catalog
from shunter.router.delivery import Delivery
from shunter.spec.formats.bundle import digest
from shunter.spec.formats.sync import Offer, SyncReply
from testbed.processes import free_port
from tests.support.factories import compiled
from tests.support.processes import mount, start_router  # noqa: F401 - a fixture
from tests.support.tenant import saying
from tests.support.waiting import eventually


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


class Link:
    """A controller that is away while `texts` is None."""

    texts = None

    async def sync(self, request):
        if self.texts is None:
            raise ConnectionRefusedError
        offers = {name: Offer(revision=digest(text), text=text) for name, text in self.texts.items() if text}
        unseen = {name: offer for name, offer in offers.items() if request.seen.get(name) != offer.revision}
        return SyncReply(workflows=list(self.texts), offers=unseen)


class Pod:
    def __init__(self, folder):
        self.folder, self.link = folder, Link()

    async def restart(self, *, linked=True):
        self.catalog = Catalog()
        self.delivery = Delivery(
            self.catalog, self.folder, self.folder / "saved", self.link if linked else None
        )
        await self.delivery.boot()

    async def mounts(self, text):
        mount(self.folder, "support", text)
        await self.delivery.refresh()

    async def hears(self, texts):
        self.link.texts = texts
        await self.delivery.refresh()

    @property
    def word(self):
        loaded = self.catalog.workflows.get("support")
        return loaded and loaded.bundle.workflow.steps[0].value.strip("'")


@pytest.fixture
async def pod(tmp_path):
    pod = Pod(tmp_path)
    await pod.restart()
    return pod


@pytest.mark.parametrize("cause", UNUSABLE)
async def test_an_unusable_offer_is_refused_and_not_saved(pod, cause):
    await pod.hears({"support": bundle("good", 1)})
    await pod.hears({"support": UNUSABLE[cause]()})
    assert pod.word == "good"
    assert cause in pod.catalog.refused["support"]
    await pod.restart()
    assert pod.word == "good"


async def test_a_mounted_bundle_displaces_only_an_older_one(pod):
    await pod.hears({"support": bundle("two", 2)})
    await pod.hears(None)
    await pod.mounts(bundle("one", 1))
    assert pod.word == "two"
    await pod.restart()
    assert pod.word == "two"
    await pod.mounts(bundle("three", 3))
    assert pod.word == "three"
    await pod.restart()
    assert pod.word == "three"


async def test_the_controller_wins_whenever_it_answers(pod):
    await pod.hears({"support": bundle("one", 1)})
    await pod.hears(None)
    await pod.mounts(bundle("three", 3))
    await pod.hears({"support": bundle("one", 1)})
    assert pod.word == "one"
    await pod.hears({"support": None})
    assert pod.word == "one"
    await pod.hears({})
    await pod.hears(None)
    assert pod.word is None  # though it is still mounted


@pytest.mark.parametrize("exists", [True, False])
async def test_the_controllers_answer_clears_a_refused_mount(pod, exists):
    texts = {"support": bundle("one", 1)} if exists else {}
    await pod.hears(texts)
    await pod.hears(None)
    await pod.mounts("corrupt")
    assert "support" in pod.catalog.refused
    await pod.hears(texts)
    assert pod.catalog.refused == {}


@pytest.mark.parametrize(("linked", "word"), [(True, "one"), (False, None)])
async def test_a_removed_mount_ends_a_workflow_only_if_there_is_no_controller_to_ask(pod, linked, word):
    await pod.restart(linked=linked)
    await pod.mounts(bundle("one", 1))
    await pod.mounts(None)
    assert pod.word == word


async def test_a_router_waits_for_a_named_workflow_and_reports_unusable_bundles(start_router):  # noqa: F811
    router = start_router("--workflows", "support")
    await eventually(lambda: r"workflow \"support\" has no bundle: none is mounted" in router.log)
    assert (router.ask("/readyz").status, router.run().status) == (503, 503)
    router.mount("support", bundle("good", 1))
    await eventually(lambda: router.ask("/readyz").status == 200)

    router.mount("support", UNUSABLE["teleport"]())
    assert "teleport" in (await eventually(lambda: router.ask("/readyz").json["refused"]))["support"]
    assert router.metric("shunter_bundle_refused", workflow="support") == 1
    assert router.outputs() == {"word": "good"}
    await eventually(lambda: "teleport" in router.log)


async def test_a_router_that_names_no_workflow_is_ready_with_nothing(start_router):  # noqa: F811
    router = start_router("--controller-url", f"http://127.0.0.1:{free_port()}")
    await eventually(lambda: router.ask("/readyz").status == 200)
    assert router.run().status == 404

"""Which bundle a router serves, and when it is ready."""

import aiohttp
import pytest

from shunter.router.catalog import Catalog
from shunter.router.delivery import Delivery
from shunter.spec.formats.bundle import digest
from shunter.spec.formats.promises import PromiseCounts
from shunter.spec.formats.sync import Offer, SyncReply
from tests.support.bundles import UNUSABLE, bundle
from tests.support.processes import mount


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


@pytest.mark.parametrize(("status", "sent"), [(503, 3), (502, 1)])
async def test_counts_are_sent_again_only_if_no_leader_took_them(pod, status, sent):
    await pod.hears({})
    counts, heard = PromiseCounts(workflow="support", step="reply", terms="a", audited=1), []
    pod.catalog.promises.unsent = iter([[counts], [], [], []]).__next__

    async def sync(request):
        heard.extend(request.promises)
        if pod.link.texts is None:
            raise aiohttp.ClientResponseError(None, (), status=status)
        return SyncReply(workflows=[])

    pod.link.sync = sync
    for texts in (None, None, {}, {}):
        await pod.hears(texts)
    assert heard == [counts] * sent

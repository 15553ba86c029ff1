"""Who judges a promise: the controller while it answers, and else the router itself."""

import pytest

from shunter.router.catalog import Catalog
from shunter.router.delivery import Delivery
from shunter.spec.formats.sync import Offer, SyncReply
from tests.support.factories import compiled
from tests.support.processes import mount
from tests.support.promises import a_measured_fleet, a_promised_workflow

RELEASE = compiled(a_promised_workflow(), *a_measured_fleet()).release


class Pod:
    """It stands for its controller too, which hears counts and never rolls back."""

    def __init__(self, folder):
        self.folder, self.reachable, self.heard = folder, True, []
        mount(folder, "support", RELEASE.text)

    async def sync(self, request):
        if not self.reachable:
            raise ConnectionRefusedError
        self.heard += [counts.differed for counts in request.promises]
        offers = {"support": Offer(revision=RELEASE.revision, text=RELEASE.text)}
        return SyncReply(workflows=["support"], offers={} if request.seen.get("support") else offers)

    async def restart(self, *, linked=True):
        self.catalog = Catalog(state=self.folder / "state")
        self.delivery = Delivery(self.catalog, self.folder, self.folder / "saved", self if linked else None)
        await self.delivery.boot()
        await self.delivery.refresh()

    async def finds(self, differed):
        self.catalog.promises.note(self.catalog.find("support"), "reply", {"differed": differed})
        await self.delivery.refresh()

    async def link(self, reachable):
        self.reachable = reachable
        await self.delivery.refresh()

    @property
    def backend(self):
        return self.catalog.find("support").usual_backend("reply")


@pytest.fixture
async def pod(tmp_path):
    await (pod := Pod(tmp_path)).restart()
    return pod


async def test_with_a_controller_it_reports_each_count_once_and_decides_nothing(pod):
    await pod.finds(9)
    await pod.delivery.refresh()
    assert pod.heard == [9]
    assert pod.backend == "small"


async def test_while_the_controller_is_away_it_rolls_back_by_itself(pod):
    await pod.link(False)
    await pod.finds(9)
    assert pod.backend == "large"


async def test_what_the_controller_has_heard_is_no_evidence_once_it_is_away(pod):
    await pod.finds(9)
    await pod.link(False)
    await pod.finds(1)
    assert pod.backend == "small"


async def test_a_controller_that_returns_gets_the_counts_and_the_last_word(pod):
    await pod.link(False)
    await pod.finds(9)
    await pod.link(True)
    await pod.delivery.refresh()
    assert pod.heard == [9]
    assert pod.backend == "small"


async def test_with_no_controller_its_verdict_outlives_a_restart(pod):
    await pod.restart(linked=False)
    await pod.finds(9)
    await pod.restart(linked=False)
    assert pod.backend == "large"


async def test_a_damaged_file_is_reported_and_stops_nothing(pod, caplog):
    await pod.restart(linked=False)
    await pod.finds(9)
    (pod.folder / "state" / "promises" / "support.json").write_text("[{")
    await pod.restart(linked=False)
    assert pod.backend == "small"
    assert "it is damaged" in caplog.text

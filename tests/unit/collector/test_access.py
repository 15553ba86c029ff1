"""The parts of the collector's access that need no API server."""

import pytest
from aiohttp.test_utils import make_mocked_request
from typer.testing import CliRunner

from shunter.cli.main import app
from shunter.collector.access import LIST_COSTS, MAX_REFUSALS, Access, Principal
from shunter.collector.errors import RefusalError
from shunter.collector.proxy import Proxy
from shunter.runtime.kube.access import REMEMBERED_SECONDS, AccessReviewer
from shunter.runtime.kube.tokens import Identity

SECRET = "the-secret-of-the-proxy"


@pytest.fixture
def proxy(tmp_path):
    (tmp_path / "secret").write_text(SECRET)
    return Proxy(tmp_path / "secret", "User", "Groups", "")


def through(proxy, *headers):
    return proxy.identity_in(make_mocked_request("GET", "/", [("Shunter-Proxy-Secret", SECRET), *headers]))


def test_a_proxy_cannot_name_a_group_of_the_system(proxy):
    who = through(proxy, ("User", "a"), ("Groups", "system:masters, staff"))
    assert who.groups == ("staff", "system:authenticated")


@pytest.mark.parametrize("users", [[], [""], ["a", "b"], ["system:serviceaccount:red:default"]])
def test_a_proxy_must_name_one_ordinary_user(proxy, users):
    with pytest.raises(RefusalError, match="one User"):
        through(proxy, *(("User", user) for user in users))


def test_a_replaced_secret_stops_working_at_once(proxy):
    proxy.secret_file.write_text("another-secret-of-the-proxy")
    with pytest.raises(RefusalError, match="not the proxy's secret"):
        through(proxy, ("User", "a"))


@pytest.mark.parametrize("for_people", [False, True])
async def test_roles_count_only_with_access_reviews(for_people):
    async def allow(*asked):
        return True

    access = Access(None, allow, for_people)
    assert await access.allows(Principal("red", Identity("a")), LIST_COSTS, "blue") is for_people


@pytest.mark.parametrize(("answer", "reviews"), [(True, 200), (False, MAX_REFUSALS)])
async def test_a_report_causes_only_so_many_refused_reviews(answer, reviews):
    asked = []

    async def review(who, right, namespace):
        asked.append(namespace)
        return answer

    await Access(None, review).chargeable(Principal("red", Identity("a")), {f"t{n}" for n in range(200)})
    assert len(asked) == reviews


async def test_a_withdrawn_right_is_noticed_once_its_review_is_old():
    class Kube:
        allowed, now = True, 0

        async def create(self, *review):
            return {"status": {"allowed": self.allowed}}

    kube, asked = Kube(), (Identity("a"), "list", "runs", "red")
    reviewer = AccessReviewer(kube, "shunter.dev", lambda: kube.now)
    await reviewer.allows(*asked)
    kube.allowed = False
    assert await reviewer.allows(*asked)
    kube.now = REMEMBERED_SECONDS
    assert not await reviewer.allows(*asked)


@pytest.mark.parametrize("flags", ["--tokens . --access-reviews", "--proxy-secret file", "--proxy-prefix a"])
def test_a_flag_that_cannot_take_effect_is_refused(flags):
    assert CliRunner().invoke(app, ["collector", *flags.split()]).exit_code == 2

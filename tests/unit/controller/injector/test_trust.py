"""The webhook's certificate."""

from datetime import UTC, datetime

from shunter.controller.injector.certificates import issue, needs_renewal

NOW = datetime.now(UTC)


def test_a_certificate_for_other_hosts_is_replaced():
    identity = issue(["a.svc", "127.0.0.1"], NOW)
    assert not needs_renewal(identity, ["127.0.0.1"], NOW)
    assert needs_renewal(identity, ["b.svc"], NOW)

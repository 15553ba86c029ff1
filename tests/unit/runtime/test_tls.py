import aiohttp
import pytest
from aiohttp import web

from shunter.models.http import new_session
from shunter.runtime.errors import FatalError
from shunter.runtime.listener import listening
from shunter.runtime.tls import CA_VARIABLE, Certificate, trust
from tests.support.tls import a_certificate


class Served:
    def __init__(self, folder, monkeypatch):
        self.first, self._monkeypatch = a_certificate(folder), monkeypatch
        self.certificate = Certificate(folder)

    async def is_trusted_by(self, authority):
        self._monkeypatch.setenv(CA_VARIABLE, authority)
        try:
            async with new_session() as session, session.get(f"https://127.0.0.1:{self.port}/"):
                return True
        except aiohttp.ClientConnectorCertificateError:
            return False


@pytest.fixture
async def served(tmp_path, monkeypatch):
    served = Served(tmp_path, monkeypatch)
    async with listening(web.Application(), "127.0.0.1", 0, tls=served.certificate.context) as served.port:
        yield served


async def test_only_a_client_with_the_authority_trusts_the_server(served):
    assert await served.is_trusted_by(served.first)
    assert not await served.is_trusted_by("")


async def test_the_authority_may_be_a_file(served, tmp_path):
    (tmp_path / "ca.crt").write_text("# für Shunter\n" + served.first)
    assert await served.is_trusted_by(str(tmp_path / "ca.crt"))


async def test_a_rotated_pair_is_presented_with_no_restart(served, tmp_path):
    second = a_certificate(tmp_path)
    served.certificate.reload()
    assert await served.is_trusted_by(second)
    assert not await served.is_trusted_by(served.first)


async def test_a_key_that_does_not_match_leaves_the_last_good_pair(served, tmp_path, caplog):
    a_certificate(tmp_path / "other")
    (tmp_path / "other" / "tls.key").replace(tmp_path / "tls.key")
    served.certificate.reload()
    assert await served.is_trusted_by(served.first)
    assert "keeping the last good certificate" in caplog.text


def test_a_folder_with_no_pair_stops_the_start(tmp_path):
    with pytest.raises(FatalError, match=r"cannot use tls\.crt and tls\.key in"):
        Certificate(tmp_path)


@pytest.mark.parametrize("given", ["no-such-file", "-----BEGIN CERTIFICATE-----\nnonsense"])
def test_an_unusable_authority_is_an_error(monkeypatch, given):
    monkeypatch.setenv(CA_VARIABLE, given)
    with pytest.raises(FatalError, match=CA_VARIABLE):
        trust()

"""A TLS Secret as a folder, and trust in it."""

from datetime import UTC, datetime

from shunter.controller.injector.certificates import issue


def a_certificate(folder, *hosts):
    """Writes the pair, and gives its authority in PEM. Each has an authority of its own."""
    identity = issue(hosts or ["127.0.0.1"], datetime.now(UTC))
    folder.mkdir(exist_ok=True)
    (folder / "tls.crt").write_bytes(identity.certificate)
    (folder / "tls.key").write_bytes(identity.key)
    return identity.authority.decode()

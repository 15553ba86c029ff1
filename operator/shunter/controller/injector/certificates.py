"""The webhook's certificates, as pure functions of what is stored and the time."""

import ipaddress
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=365)
RENEW_BEFORE = timedelta(days=90)
# How long earlier authorities stay trusted, while replicas move to a new certificate.
OVERLAP = timedelta(hours=1)

_CLOCK_SKEW = timedelta(hours=1)
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Identity:
    """PEM throughout. The authority signed this one certificate, and its key was thrown away."""

    authority: bytes
    certificate: bytes
    key: bytes = field(repr=False)


def issue(hosts: Collection[str], now: datetime) -> Identity:
    authority_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    issuer = _common_name(f"shunter-injector-ca@{now.timestamp():.0f}")

    def unsigned(subject: x509.Name, public: ec.EllipticCurvePublicKey, ca: bool) -> x509.CertificateBuilder:
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=ca,
            crl_sign=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(issuer)
            .public_key(public)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + LIFETIME)
            .add_extension(x509.BasicConstraints(ca=ca, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
            .add_extension(signer, critical=False)
        )

    authority = unsigned(issuer, authority_key.public_key(), ca=True).sign(authority_key, hashes.SHA256())
    certificate = (
        unsigned(_common_name("shunter-injector"), key.public_key(), ca=False)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, sorted(hosts))), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(authority_key, hashes.SHA256())
    )
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Identity(authority.public_bytes(_PEM), certificate.public_bytes(_PEM), private)


def needs_renewal(identity: Identity, hosts: Collection[str], now: datetime) -> bool:
    """True too for one that is empty, damaged or made for other hosts."""
    try:
        certificate = x509.load_pem_x509_certificate(identity.certificate)
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(identity.authority))
        key = serialization.load_pem_private_key(identity.key, password=None)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.ExtensionNotFound):
        return True
    return (
        key.public_key() != certificate.public_key()
        or not set(map(_alternative_name, hosts)) <= set(names)
        or not certificate.not_valid_before_utc <= now < certificate.not_valid_after_utc - RENEW_BEFORE
    )


def ca_bundle(identity: Identity, present: bytes, now: datetime) -> bytes:
    """What the API server should trust: our authority and, while that is new, what it trusted before."""
    authority = x509.load_pem_x509_certificate(identity.authority)
    if now >= authority.not_valid_before_utc + _CLOCK_SKEW + OVERLAP:
        return identity.authority
    try:
        earlier = [other for other in x509.load_pem_x509_certificates(present) if other != authority]
    except ValueError:
        earlier = []
    return identity.authority + b"".join(other.public_bytes(_PEM) for other in earlier)


def _common_name(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)

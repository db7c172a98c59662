"""Load and validate signing keys and trusted certificates. This module needs the extra `sign`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from asn1crypto.x509 import Certificate
from cryptography.hazmat.primitives.serialization import pkcs12
from pyhanko.keys import load_certs_from_pemder_data
from pyhanko.sign.signers import SimpleSigner

from reporter.exceptions import ConfigError, quote_value, summarize_error
from reporter.options import format_option

PASSWORD_VARIABLE = "REPORTER_SIGNING_PASSWORD"
MIN_KEY_BITS = {"rsa": 2048, "rsassa_pss": 2048, "dsa": 2048, "ec": 256}
_SIGNING_KEY_USAGES = {"digital_signature", "non_repudiation"}
_SERVICE_KEY_USAGES = {"server_auth", "time_stamping", "ocsp_signing"}


def load_signer(path: Path, passphrase: bytes | None) -> SimpleSigner:
    """Return the signer in the PKCS#12 file `path`, whose certificate must be usable now."""
    content, option = _read_file(path, "pkcs12"), format_option("pkcs12")
    try:
        private_key, certificate, _ = pkcs12.load_key_and_certificates(content, passphrase)
    except Exception:  # cryptography raises several unrelated types.
        reason = "the passphrase is wrong" if passphrase else f"{PASSWORD_VARIABLE} is not set"
        raise ConfigError(
            f"{path} cannot be opened: {reason}, or it is not a PKCS#12 file.",
            f"Set {PASSWORD_VARIABLE} to the passphrase of the .p12 or .pfx file in {option}.",
        ) from None
    if private_key is None or certificate is None:
        raise ConfigError(
            f"{path} does not contain both a private key and its certificate.",
            "Export the certificate again, with its private key.",
        )
    signer: SimpleSigner = SimpleSigner.load_pkcs12_data(content, [], passphrase)
    if problem := find_certificate_problem(signer.signing_cert, datetime.now(UTC)):
        raise ConfigError(
            f"The certificate of {format_name(signer.signing_cert)} in {path} {problem}.",
            f"Give {option} a current certificate for signing documents.",
        )
    return signer


def load_trusted_certificates(paths: Sequence[Path]) -> list[Certificate]:
    """Return every certificate in the PEM or DER files `paths`."""
    certificates: list[Certificate] = []
    for path in paths:
        content = _read_file(path, "trust")
        try:
            # Parsing is lazy, so access a field to detect invalid content here.
            loaded = [item for item in load_certs_from_pemder_data(content) if item.subject.native]
        except (ValueError, TypeError, KeyError):
            loaded = []
        if not loaded:
            raise ConfigError(
                f"{path} contains no certificate in PEM or DER format.",
                f"Give {format_option('trust')} the certificate of the signer or of its issuer.",
            )
        certificates += loaded
    return certificates


def find_certificate_problem(certificate: Certificate, signing_time: datetime) -> str | None:
    """Return why `certificate` cannot sign at `signing_time`, as a predicate, or None."""
    if signing_time > certificate.not_valid_after:
        return f"expired on {certificate.not_valid_after:%Y-%m-%d}"
    if signing_time < certificate.not_valid_before:
        return f"is not valid before {certificate.not_valid_before:%Y-%m-%d %H:%M} UTC"
    key_usage, extended_usage = certificate.key_usage_value, certificate.extended_key_usage_value
    if key_usage is not None and not key_usage.native & _SIGNING_KEY_USAGES:
        return "has neither of the key usages digitalSignature and nonRepudiation"
    if extended_usage is not None and set(extended_usage.native) <= _SERVICE_KEY_USAGES:
        return "has an extended key usage for servers only"
    public_key = certificate.public_key
    if (min_bits := MIN_KEY_BITS.get(public_key.algorithm)) and public_key.bit_size < min_bits:
        return f"has a key of {public_key.bit_size} bits, below the minimum of {min_bits}"
    return None


def format_name(certificate: Certificate, *, of_issuer: bool = False) -> str:
    """Return the quoted common name and organization of the subject, or of the issuer."""
    name = certificate.issuer if of_issuer else certificate.subject
    parts = [name.native.get(key) for key in ("common_name", "organization_name")]
    is_simple = isinstance(parts[0], str) and not isinstance(parts[1], list)
    return quote_value(", ".join(filter(None, parts)) if is_simple else name.human_friendly)


def _read_file(path: Path, key: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(
            f"{path} cannot be read: {summarize_error(error)}.",
            f"Check the path in {format_option(key)}.",
        ) from error

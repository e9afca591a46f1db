"""Encrypts the fleet's traffic, with certificates that follow from its token.

Every machine derives the same authority from the token, and has it sign a certificate for its own
address. So the token stays the one secret to copy, and only its holders can connect.
"""

import hashlib
import os
import socket
import ssl
from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

_AUTHORITY, _CERTIFICATE, _KEY = "RAY_TLS_CA_CERT", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY"
# They last as long as the token does, whatever a machine's clock says.
_VALID = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)


def write_certificates(token: str, host: str, folder: Path) -> dict[str, str]:
    """Returns the variables that make Ray use them."""
    # A slow hash, since anybody can get a certificate and test guesses at the token against it.
    secret = hashlib.scrypt(token.encode(), salt=b"bisectrix fleet", n=1 << 14, r=8, p=1, dklen=31)
    authority_key = ec.derive_private_key(int.from_bytes(secret) + 1, ec.SECP256R1())
    key = ec.generate_private_key(ec.SECP256R1())
    addresses = [x509.IPAddress(ip_address(one)) for one in (host, "127.0.0.1", "::1")]

    def signed(name: str, key: ec.EllipticCurvePrivateKey, about: x509.ExtensionType) -> bytes:
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={one}") for one in ("fleet", name))
        serial = x509.random_serial_number()
        draft = x509.CertificateBuilder(issuer, subject, key.public_key(), serial, *_VALID)
        certificate = draft.add_extension(about, False).sign(authority_key, hashes.SHA256())
        return certificate.public_bytes(Encoding.PEM)

    names = x509.SubjectAlternativeName([*addresses, x509.DNSName("localhost")])
    files = {
        _AUTHORITY: signed("fleet", authority_key, x509.BasicConstraints(True, 0)),
        _CERTIFICATE: signed("node", key, names),
        _KEY: key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return {"RAY_USE_TLS": "1"} | {name: str(folder / name) for name in files}


def shake_hands(address: tuple[str, int]) -> None:
    """In a node's process. Raises the SSLError that Ray would report only as a time-out."""
    if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(os.environ[_AUTHORITY])
        context.load_cert_chain(os.environ[_CERTIFICATE], os.environ[_KEY])
        context.set_alpn_protocols(["h2"])
        context.check_hostname = False  # Ray checks that, and this sends nothing
        with socket.create_connection(address, timeout=10) as connection:
            context.wrap_socket(connection).close()

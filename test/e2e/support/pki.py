"""A throwaway PKI, made with a library other than the gateway's own code."""

import ipaddress
import itertools
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from support.tokens import secret

HOUR = 3600
_serials = itertools.count(1)


@dataclass
class Identity:
    """A private key and its chain, leaf first and root last: as PEM, and in files."""
    key: str
    chain: str
    key_file: Path
    cert_file: Path


def _alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """A root, or with a `parent` an intermediate. Its certificate is `pem`, and is also in `file`."""

    def __init__(self, folder, parent=None):
        self._folder, self._key = Path(folder), ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN=Test authority {next(_serials)}")
        self.pem = (parent or self)._certify(self._name, self._key, x509.BasicConstraints(True, None), -HOUR, 24 * HOUR)
        self._chain = self.pem + (parent._chain if parent else "")
        self.file = self._save("ca", self.pem)

    def issue(self, *names, starts=-HOUR, ends=24 * HOUR):
        """A leaf for DNS names and IP addresses, valid between two times given in seconds from now."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name.from_rfc4514_string("CN=Test leaf")
        leaf = self._certify(subject, key, x509.SubjectAlternativeName(map(_alternative_name, names)), starts, ends)
        key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        secret(key_pem.splitlines()[2])
        chain = leaf + self._chain
        return Identity(key_pem, chain, self._save("key", key_pem), self._save("cert", chain))

    def _certify(self, subject, key, extension, starts, ends):
        now = datetime.utcnow()
        return (x509.CertificateBuilder().issuer_name(self._name).subject_name(subject).public_key(key.public_key())
                .serial_number(next(_serials)).add_extension(extension, critical=True)
                .not_valid_before(now + timedelta(seconds=starts)).not_valid_after(now + timedelta(seconds=ends))
                .sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM).decode())

    def _save(self, kind, text):
        path = self._folder / f"{kind}-{next(_serials)}.pem"
        path.touch(0o600)
        path.write_text(text)
        return path

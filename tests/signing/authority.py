"""A throwaway certificate authority, and a time-stamp service that OpenSSL answers for."""

import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

USAGES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement"),
    *("key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)
SIGNING = ("digital_signature", "content_commitment")


def days(count):
    return datetime.now(UTC) + timedelta(days=count)


@dataclass
class Holder:
    key: object
    certificate: x509.Certificate
    folder: Path

    @property
    def cert(self):
        return self.folder / "cert.pem"

    @property
    def fingerprint(self):
        return self.certificate.fingerprint(hashes.SHA256()).hex()


def issue(folder, name, issuer=None, *, ca=False, usage=SIGNING, start=-1000, end=1000, key=None, stamps=False):
    """Write key.pem and cert.pem, valid from `start` to `end` days from now; self-signed with no issuer."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    usage = ("key_cert_sign", "crl_sign") if ca else usage
    builder = (
        x509.CertificateBuilder(issuer.certificate.subject if issuer else subject, subject, key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(days(start))
        .not_valid_after(days(end))
        .add_extension(x509.BasicConstraints(ca=ca, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(**{item: item in usage for item in USAGES}), critical=True)
    )
    if stamps:
        builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.TIME_STAMPING]), critical=True)
    certificate = builder.sign(issuer.key if issuer else key, hashes.SHA256())
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "key.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    (folder / "cert.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    return Holder(key, certificate, folder)


def revocation_list(path, authority, holder, when):
    entry = x509.RevokedCertificateBuilder(holder.certificate.serial_number, when).build()
    builder = x509.CertificateRevocationListBuilder(authority.certificate.subject, days(-1), days(30))
    path.write_bytes(
        builder.add_revoked_certificate(entry).sign(authority.key, hashes.SHA256()).public_bytes(Encoding.PEM)
    )
    return path


@contextmanager
def serving(answer):
    """Yield the address of a loopback server that replies to each POST with `answer(body)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = answer(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200 if reply else 503)
            self.send_header("Content-Type", "application/timestamp-reply")
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def time_stamper(holder):
    """Return a function from an RFC 3161 query to its reply."""
    settings = "serial = serial\nsigner_digest = sha256\ndefault_policy = 1.2.3.4\ndigests = sha256\n"
    (holder.folder / "tsa.cnf").write_text(f"[tsa]\ndefault_tsa = own\n[own]\n{settings}ess_cert_id_alg = sha256\n")

    def answer(query):
        (holder.folder / "query").write_bytes(query)
        command = "openssl ts -reply -config tsa.cnf -queryfile query -signer cert.pem -inkey key.pem"
        return subprocess.run(command.split(), cwd=holder.folder, capture_output=True, check=True).stdout

    return answer

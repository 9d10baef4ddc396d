"""Where NATS is and how to get in: addresses, credentials and TLS. No message here repeats a secret."""

import base64
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.process.settings import BusSettings

_CREDENTIALS = re.compile(rb"BEGIN NATS USER JWT-+\s+(\S+).*BEGIN USER NKEY SEED-+\s+(\S+)", re.DOTALL)


def without_credentials(urls: str) -> str:
    return re.sub(r"(^|,|://)[^,/]*@", r"\1", urls)


def connect_options(settings: BusSettings) -> dict[str, Any]:
    """Arguments for nats-py's `connect`."""
    options: dict[str, Any] = {"servers": [_checked(url.strip()) for url in settings.nats.split(",")]}
    if bool(settings.nats_user) != bool(settings.nats_password):
        raise StartupError("--nats-user and --nats-password go together")
    if sum(map(bool, (settings.nats_user, settings.nats_token, settings.nats_credentials))) > 1:
        raise StartupError("Give only one of --nats-user, --nats-token and --nats-credentials")
    if settings.nats_user:
        options |= {"user": settings.nats_user, "password": settings.nats_password}
    if settings.nats_token:
        options["token"] = settings.nats_token
    if settings.nats_credentials:
        signer = _Signer(settings.nats_credentials)
        options |= {"user_jwt_cb": signer.jwt, "signature_cb": signer.sign}
    if settings.nats_ca or settings.nats_cert or settings.nats_key:
        options["tls"] = _tls_context(settings)
    return options


def _checked(url: str) -> str:
    url = url if "://" in url else f"nats://{url}"
    try:
        parts = urlsplit(url)
        is_sound = parts.hostname and parts.port != 0 and url.count("@") == parts.netloc.count("@")
    except ValueError:
        is_sound = False
    if not is_sound:
        # Not shown, since a password with a / or a comma in it is the likely cause.
        raise StartupError("--nats must look like nats://HOST:PORT. Put a password in --nats-password")
    return url


def _tls_context(settings: BusSettings) -> ssl.SSLContext:
    if settings.nats_key and not settings.nats_cert:
        raise StartupError("--nats-key needs --nats-cert")
    try:
        context = ssl.create_default_context(cafile=settings.nats_ca)
    except OSError as error:
        raise StartupError(f"Cannot use --nats-ca {settings.nats_ca}: {error.strerror}") from None
    if settings.nats_cert:
        try:
            # Without a password, OpenSSL would prompt for one if the key is encrypted.
            context.load_cert_chain(settings.nats_cert, settings.nats_key, password="")
        except OSError as error:
            problem = f"Cannot use --nats-cert {settings.nats_cert} with an unencrypted --nats-key"
            raise StartupError(f"{problem}: {error.strerror}") from None
    return context


class _Signer:
    """A .creds file, read for each connection so that it can be renewed.

    nats-py's own reader never returns from a file that is not one.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.sign("")

    def jwt(self) -> bytes:
        return self._read()[1]

    def sign(self, nonce: str) -> bytes:
        import nkeys

        try:
            return base64.b64encode(nkeys.from_seed(bytearray(self._read()[2])).sign(nonce.encode()))
        except (nkeys.NkeysError, ValueError, IndexError):
            raise StartupError(f"--nats-credentials {self._path} has a damaged seed") from None

    def _read(self) -> re.Match[bytes]:
        try:
            found = _CREDENTIALS.search(self._path.read_bytes())
        except OSError as error:
            raise StartupError(f"Cannot read --nats-credentials {self._path}: {error.strerror}") from None
        if found is None:
            raise StartupError(f"--nats-credentials {self._path} does not hold a user's JWT and seed")
        return found

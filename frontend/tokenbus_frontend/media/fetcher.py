"""Fetches images from the hosts that the operator lists. Imported only if there are any."""

import ssl
from collections.abc import Iterable

import httpx2

from tokenbus_frontend.media.sources import Link
from tokenbus_frontend.request.errors import ApiError, invalid
from tokenbus_frontend.request.memory import Claim, unlimited_claim
from tokenbus_protocol.errors import StartupError

_DEFAULT_PORTS = {"http": 80, "https": 443}
_MOST_REDIRECTS = 5
# Uncompressed, so that the bytes that arrive are the bytes that count.
_HEADERS = {"accept": "image/*, application/pdf", "accept-encoding": "identity", "user-agent": "tokenbus"}
_COMPRESSIONS = ("gzip", "deflate", "br", "zstd")


class Fetcher:
    def __init__(self, hosts: Iterable[str]) -> None:
        self._allowed = {_listed(host) for host in hosts}
        self._tls = ssl.create_default_context()

    async def fetch(self, link: Link, most_bytes: int, claim: Claim | None = None) -> bytes:
        """Stops reading once it has more than `most_bytes`."""
        # A bare transport follows no redirect, keeps no cookie, logs no URL and reads no proxy or .netrc.
        async with httpx2.AsyncHTTPTransport(verify=self._tls) as transport:
            try:
                return await self._follow(transport, link, most_bytes, claim or unlimited_claim())
            except (httpx2.InvalidURL, ValueError):
                raise _failure(link, "its URL, or one that it redirects to, is not valid") from None
            except (httpx2.HTTPError, OSError) as error:
                raise _failure(link, _cause_of(error)) from None

    async def _follow(
        self, transport: httpx2.AsyncHTTPTransport, link: Link, most_bytes: int, claim: Claim
    ) -> bytes:
        url = httpx2.URL(link.url)
        for redirects in range(_MOST_REDIRECTS + 1):
            # The object that was checked is the one that is sent, so no second parser can disagree.
            self._check(url, link.field, "redirects to" if redirects else "is")
            response = await transport.handle_async_request(httpx2.Request("GET", url, headers=_HEADERS))
            try:
                if response.status_code == 200:
                    return await _read(response, link, most_bytes, claim)
                if not response.has_redirect_location:
                    raise _failure(link, f"its server answered {response.status_code}")
                url = url.join(response.headers["location"])
            finally:
                await response.aclose()
        raise _failure(link, f"it redirects more than {_MOST_REDIRECTS} times")

    def _check(self, url: httpx2.URL, field: str, verb: str) -> None:
        if url.scheme not in _DEFAULT_PORTS:
            problem = "a URL that is not http or https"
        elif url.userinfo:
            problem = "a URL with a user name or password"
        elif not self._is_allowed(url):
            problem = "a URL whose host and port are not in the frontend's --allowed-media-hosts"
        else:
            return
        raise invalid(field, f"{verb} {problem}", code="image_url_not_allowed")

    def _is_allowed(self, url: httpx2.URL) -> bool:
        usual = _DEFAULT_PORTS[url.scheme]
        port = usual if url.port is None else url.port
        host = url.raw_host.lower()
        return (host, port) in self._allowed or (port == usual and (host, None) in self._allowed)


def _listed(entry: str) -> tuple[bytes, int | None]:
    try:
        # Under a scheme with no default port, which the parser would drop.
        url = httpx2.URL(f"listed://{entry}")
        if url.raw_host and set(entry).isdisjoint("/@*?#, ") and (url.port is None or 0 < url.port < 2**16):
            return url.raw_host.lower(), url.port
    except (httpx2.InvalidURL, ValueError):
        pass
    raise StartupError(f"--allowed-media-hosts takes HOST or HOST:PORT, with no scheme or *, not {entry!r}")


async def _read(response: httpx2.Response, link: Link, most_bytes: int, claim: Claim) -> bytes:
    if response.headers.get("content-encoding", "").lower() in _COMPRESSIONS:
        raise _failure(link, "its server sent it compressed, though it was asked not to")
    data = bytearray()
    async for chunk in response.aiter_raw():
        await claim.grow(len(chunk))
        data += chunk
        if len(data) > most_bytes:
            break
    async with claim.borrowing(len(data)):
        return bytes(data)


def _cause_of(error: Exception) -> str:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "its server's certificate is expired, for another name, or from an unknown authority"
    return f"the connection failed ({type(error).__name__})"


def _failure(link: Link, cause: str) -> ApiError:
    return invalid(link.field, f"could not be fetched: {cause}", code="image_fetch_failed")

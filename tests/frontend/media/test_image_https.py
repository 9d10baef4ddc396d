"""Images over https, from a server on loopback whose authority is in SSL_CERT_FILE."""

from urllib.parse import quote

import pytest
import trustme

from tests.support.image_server import ImageServer
from tests.support.pictures import picture
from tokenbus_frontend.media.fetcher import Fetcher
from tokenbus_frontend.media.sources import image_at
from tokenbus_frontend.request.errors import ApiError


@pytest.fixture
def authority(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    return authority


async def test_image_is_fetched_over_https_also_after_a_redirect_from_http(authority):
    with ImageServer(authority.issue_cert("127.0.0.1")) as secure, ImageServer() as plain:
        fetcher, url = Fetcher([secure.host, plain.host]), f"{secure.url}/red.png"
        for each in (url, f"{plain.url}/to?{quote(url)}"):
            assert await fetcher.fetch(image_at(each, "here"), 10**6) == picture("red")


@pytest.mark.parametrize("fault", ["another authority", "another name"])
async def test_server_with_a_wrong_certificate_is_sent_nothing_and_the_refusal_says_why(authority, fault):
    issuer, name = (trustme.CA(), "127.0.0.1") if fault == "another authority" else (authority, "other.test")
    with ImageServer(issuer.issue_cert(name)) as server:
        with pytest.raises(ApiError, match=r"`here` could not be fetched: .* certificate"):
            await Fetcher([server.host]).fetch(image_at(f"{server.url}/red.png", "here"), 10**6)
        assert not server.requests

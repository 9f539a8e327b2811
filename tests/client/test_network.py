"""Timeouts, certificates and proxies, which each client's HTTP library handles in its own way."""

import asyncio
import ipaddress
import ssl
import threading
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sandtimer import AsyncClient, InvalidInput, Unavailable
from tests.client.test_transport import TOPIC
from tests.support.client import Gateway


@pytest.fixture
def gateway():
    with Gateway() as running:
        running.script((200, TOPIC))
        yield running


@pytest.fixture
def certificate(tmp_path):
    """A file with a self-signed certificate for loopback, and its key."""
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=t"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    signed, pem = builder.add_extension(loopback, False).sign(key, hashes.SHA256()), serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "both.pem").write_bytes(signed.public_bytes(pem) + secret)
    return str(tmp_path / "both.pem")


def test_https_is_signed_and_trusts_only_the_bundle(connect, certificate, monkeypatch):
    secure, tls = Gateway(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    secure._server.socket = tls.wrap_socket(secure._server.socket, server_side=True)
    secure.script((200, TOPIC))
    with secure:
        url = secure.url.replace("http:", "https:")
        with pytest.raises(InvalidInput, match=r"no secure connection.*CERTIFICATE_VERIFY"):
            connect(url).get_topic("t")
        monkeypatch.setenv("AWS_CA_BUNDLE", certificate)
        assert connect(url).get_topic("t").name == "t"
    assert [request.headers["Authorization"][:4] for request in secure.requests] == ["AWS4"]


def test_a_missing_bundle_is_named_and_does_not_matter_without_tls(gateway, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "missing.pem"))
    assert asyncio.run(AsyncClient(gateway.url).get_topic("t")).name == "t"
    with pytest.raises(InvalidInput, match="AWS_CA_BUNDLE"):
        asyncio.run(AsyncClient(gateway.url.replace("http:", "https:")).get_topic("t"))


def test_an_answer_that_never_comes_is_a_timeout(connect, gateway):
    go_on = threading.Event()
    gateway.answer = lambda _: (go_on.wait(60) and None, None)
    with pytest.raises(Unavailable, match=r"timed out.*may have taken effect"):
        connect(gateway.url, timeout_seconds=0.5).produce("t", 1)
    go_on.set()


@pytest.mark.parametrize(("login", "header"), [("", None), ("ada:p%40ss@", "Basic YWRhOnBAc3M=")])
def test_the_environments_proxy_is_used_but_not_for_loopback(connect, gateway, monkeypatch, login, header):
    monkeypatch.setenv("http_proxy", gateway.url.replace("http://", login))
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    disguised = gateway.url.replace("127.0.0.1", "127.1")  # Still loopback, but the client does not take it for that.
    connect(disguised).get_topic("t")
    connect(gateway.url).get_topic("t")
    proxied, direct = gateway.requests
    assert (proxied.target, direct.target) == (f"{disguised}/topics/t", "/topics/t")
    assert {name.lower(): value for name, value in proxied.headers.items()}.get("proxy-authorization") == header


def test_a_loopback_server_that_refuses_is_sent_signatures_from_then_on(connect, gateway):
    gateway.script((403, {"message": "Missing Authentication Token"}), (200, TOPIC))
    client = connect(gateway.url)
    assert [client.get_topic("t").name for _ in range(2)] == ["t", "t"]
    assert ["Authorization" in request.headers for request in gateway.requests] == [False, True, True]

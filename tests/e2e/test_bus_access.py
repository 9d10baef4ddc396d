import base64
import hashlib
import json
import os
import signal
import subprocess
import time

import httpx
import nkeys
import pytest
import trustme

from tests.support.cluster import TOKENBUS
from tokenbus.command_line import arguments_for
from tokenbus.up.nats_binary import find_nats_server
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.process.bus_access import connect_options
from tokenbus_protocol.process.settings import BusSettings

SECRET = "s3cret/with,odd@signs"


def configure(cluster, *lines):
    path = cluster.folder / "guarded.conf"
    path.write_text("\n".join([f"listen: 127.0.0.1:{cluster.nats_port}", *lines, ""]))
    return path


def start_nats(cluster, *lines):
    nats = cluster.spawn("nats", find_nats_server(), "--config", configure(cluster, *lines))
    nats.wait_for_log("Server is ready")
    return nats


def status(cluster, *arguments):
    command = [*TOKENBUS, "status", "--nats", cluster.nats_url, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def ask(cluster):
    body = {"model": "smol", "prompt": "[[[Paris]]]"}
    return httpx.post(f"{cluster.url}/v1/completions", json=body, timeout=60).json()["choices"][0]["text"]


def test_password_and_mutual_tls_carry_a_request_also_after_nats_revoked_and_restored_them(cluster):
    cluster = cluster(nats=False)
    ca, server, client = (cluster.folder / name for name in ("ca.pem", "server.pem", "client.pem"))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server)
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(client)
    tls = f'tls {{ cert_file: "{server}", key_file: "{server}", ca_file: "{ca}", verify: true }}'
    users = 'authorization {{ user: bus, password: "{}" }}'
    nats = start_nats(cluster, tls, users.format(SECRET))
    access = ["--nats-ca", ca, "--nats-cert", client, "--nats-user", "bus"]
    env = {"TOKENBUS_NATS_PASSWORD": SECRET}
    cluster.add_worker(*access, "--log-level", "debug", env=env, wait=False)
    cluster.add_frontend(*access, "--log-level", "debug", env=env)
    cluster.wait_for_model()
    assert ask(cluster) == "Paris"

    configure(cluster, tls, users.format("another"))
    nats.send_signal(signal.SIGHUP)
    for process in (cluster.frontend, cluster.worker):
        process.wait_for_log("Authorization Violation")
    configure(cluster, tls, users.format(SECRET))
    nats.send_signal(signal.SIGHUP)
    for process in (cluster.frontend, cluster.worker):
        process.wait_for_log("Reconnected to NATS")
    assert ask(cluster) == "Paris"

    code, shown = status(cluster, *access, "--nats-password", SECRET)
    assert (code, "smol" in shown) == (0, True)
    assert "s3cret" not in shown + cluster.frontend.log + cluster.worker.log
    code, shown = status(cluster, *access[2:], "--nats-password", SECRET)
    assert (code, "CERTIFICATE_VERIFY_FAILED" in shown) == (1, True)


def test_wrong_token_is_named_as_the_cause_but_not_shown(cluster):
    cluster = cluster(nats=False)
    start_nats(cluster, f'authorization {{ token: "{SECRET}" }}')
    assert status(cluster, "--nats-token", SECRET)[0] == 0
    code, shown = status(cluster, "--nats-token", "s3cret-but-wrong")
    assert code == 1
    assert "Authorization Violation" in shown.splitlines()[-1]
    assert "s3cret" not in shown


def test_tls_url_does_not_fall_back_to_plain_text(cluster):
    cluster = cluster(nats=False)
    start_nats(cluster)
    assert status(cluster)[0] == 0
    assert status(cluster, "--nats", cluster.nats_url.replace("nats://", "tls://"))[0] == 1


def new_identity(prefix):
    return nkeys.from_seed(bytearray(nkeys.encode_seed(os.urandom(32), prefix)))


def signed_claim(subject, issuer, **claim):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": int(time.time())}
    body |= {"jti": hashlib.sha256(subject.public_key).hexdigest(), "nats": {"version": 2, **claim}}
    parts = [{"typ": "JWT", "alg": "ed25519-nkey"}, body]
    text = b".".join(encoded(json.dumps(part).encode()) for part in parts)
    return (text + b"." + encoded(issuer.sign(text))).decode()


def nats_with_accounts(cluster):
    """The lines of its configuration, and a user's .creds file with Windows line ends."""
    prefixes = (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER)
    operator, account, user = map(new_identity, prefixes)
    unlimited = {"subs": -1, "data": -1, "payload": -1}
    account_claim = signed_claim(account, operator, type="account", limits={**unlimited, "conn": -1})
    configuration = (
        f'operator: "{signed_claim(operator, operator, type="operator")}"',
        "resolver: MEMORY",
        f'resolver_preload {{ {account.public_key.decode()}: "{account_claim}" }}',
    )
    lines = ["-----BEGIN NATS USER JWT-----", signed_claim(user, account, type="user", **unlimited)]
    lines += ["------END NATS USER JWT------", "", "-----BEGIN USER NKEY SEED-----", user.seed.decode()]
    creds = cluster.folder / "user.creds"
    creds.write_bytes("\r\n".join(lines).encode())
    return configuration, creds


def test_creds_file_with_windows_line_ends_gets_in(cluster):
    cluster = cluster(nats=False)
    configuration, creds = nats_with_accounts(cluster)
    start_nats(cluster, *configuration)
    assert status(cluster, "--nats-credentials", creds)[0] == 0
    assert status(cluster)[0] == 1


def test_creds_file_that_is_away_while_nats_restarts_only_delays_the_reconnection(cluster):
    cluster = cluster(nats=False)
    configuration, creds = nats_with_accounts(cluster)
    nats = start_nats(cluster, *configuration)
    frontend = cluster.add_frontend("--nats-credentials", creds)
    away = creds.rename(creds.with_suffix(".away"))
    nats.kill()
    start_nats(cluster, *configuration)
    frontend.wait_for_log("Cannot read --nats-credentials", timeout=15)
    away.rename(creds)
    cluster.add_worker("--nats-credentials", creds)
    cluster.wait_for_model()
    assert ask(cluster) == "Paris"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"nats": "nats://bus:s3cret/x@host:4222"}, "--nats must look like"),
        ({"nats": "nats://bus:12/s3cret@host:4222"}, "--nats must look like"),
        ({"nats": "nats://bus:s3cret,x@host:4222"}, "--nats must look like"),
        ({"nats_password": "s3cret"}, "go together"),
        ({"nats_user": "bus", "nats_password": "s3cret", "nats_token": "s3cret"}, "only one of"),
        ({"nats_credentials": b"s3cret"}, "does not hold"),
        ({"nats_credentials": b"BEGIN NATS USER JWT- x BEGIN USER NKEY SEED- s3cret"}, "damaged seed"),
        ({"nats_ca": b"s3cret"}, "Cannot use --nats-ca"),
        ({"nats_cert": b"s3cret"}, "Cannot use --nats-cert"),
        ({"nats_key": b"s3cret"}, "needs --nats-cert"),
    ],
)
def test_bad_access_options_stop_start_up_without_showing_a_secret(given, cause, tmp_path):
    for name, value in given.items():
        if isinstance(value, bytes):
            (tmp_path / name).write_bytes(value)
            given = {**given, name: tmp_path / name}
    with pytest.raises(StartupError, match=cause) as refusal:
        connect_options(BusSettings(**given))
    assert "s3cret" not in str(refusal.value).replace(str(tmp_path), "")


def test_secrets_are_in_no_command_line_that_up_makes():
    settings = FrontendSettings(nats_user="bus", nats_password=SECRET, nats_token=SECRET)
    assert arguments_for(settings) == ["frontend", "--nats-user=bus"]
    assert SECRET not in repr(settings)

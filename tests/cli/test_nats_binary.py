import shutil
import subprocess

import pytest

from tokenbus.up import nats_binary
from tokenbus_protocol.errors import StartupError


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """The only folder on PATH, on a machine with no nats-server."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setattr(nats_binary, "SYSTEM_FOLDERS", ())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder


def write_program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_without_apt_the_error_says_what_to_install(programs, monkeypatch):
    monkeypatch.setenv("PATH", str(programs))
    with pytest.raises(StartupError, match=r"Install nats-server 2\.9 or newer"):
        nats_binary.find_nats_server()


def test_the_package_is_unpacked_once_even_when_apt_has_no_lists(programs, tmp_path, monkeypatch):
    write_program(tmp_path / "package/usr/sbin/nats-server", "echo unpacked")
    write_program(programs / "dpkg-deb", f'{shutil.which("cp")} -r "{tmp_path}/package" "$3"')
    write_program(
        programs / "apt-get",
        f"""case "$*" in
            *State::Lists=*update) : > "{tmp_path}/updated" ;;
            *State::Lists=*download*) [ -e "{tmp_path}/updated" ] && : > nats-server.deb ;;
            *) exit 100 ;;
        esac""",
    )
    monkeypatch.setenv("PATH", str(programs))
    binary = nats_binary.find_nats_server()
    assert subprocess.check_output([binary], text=True) == "unpacked\n"
    (programs / "apt-get").unlink()
    assert nats_binary.find_nats_server() == binary


def test_a_failure_of_apt_is_passed_on(programs, monkeypatch):
    write_program(programs / "dpkg-deb", "exit 1")
    write_program(programs / "apt-get", "echo 'E: Unable to locate package' >&2; exit 100")
    monkeypatch.setenv("PATH", str(programs))
    with pytest.raises(StartupError, match="Unable to locate package"):
        nats_binary.find_nats_server()

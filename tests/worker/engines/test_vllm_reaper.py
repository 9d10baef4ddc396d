import signal
import subprocess
import sys

from tests.support.processes import wait_until

SCRIPT = """
import os, signal, sys
from tokenbus_protocol.process.reaper import Reaper
reaper = Reaper()
reaper.adopt_folder(sys.argv[1])
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_worker_leaves_no_sockets(tmp_path):
    folder = tmp_path / "sockets"
    folder.mkdir()
    (folder / "events").touch()
    assert subprocess.call([sys.executable, "-c", SCRIPT, folder]) == -signal.SIGKILL
    wait_until(lambda: not folder.exists(), "the folder to be removed")
    assert tmp_path.exists()

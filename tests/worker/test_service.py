import re
import signal
import sys

REPORTING_WORKER = """
import gc, signal, sys
from tokenbus.main import main

report = lambda *_: print(f"walks {len(gc.get_objects())}, skips {gc.get_freeze_count()}.")
signal.signal(signal.SIGUSR1, report)
sys.exit(main())
"""


def test_a_collection_skips_what_a_worker_loaded(cluster):
    worker = cluster().add_worker(command=[sys.executable, "-c", REPORTING_WORKER])
    worker.send_signal(signal.SIGUSR1)
    counts = worker.wait_until(lambda: re.search(r"walks (\d+), skips (\d+)\.", worker.log), "the counts")
    assert int(counts[1]) < int(counts[2]) / 10

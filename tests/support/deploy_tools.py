"""Programs that tests run but pip cannot install. `scripts/deploy-tools` gets them."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def find_tool(name):
    """The program's path. A missing one fails the test rather than skips it."""
    # Ours come first, as they replace any that is too old. An ordinary user's PATH lacks /usr/sbin.
    folders = [str(ROOT / ".tools/deploy/bin"), *os.get_exec_path(), "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise FileNotFoundError(f"The tests need {name}. Run scripts/deploy-tools to get it.")
    return Path(found)

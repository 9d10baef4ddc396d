"""A worker's own copies of adapters, by digest.

An engine reads an adapter's files again after evicting it, and dies if they have gone or changed.
"""

import hashlib
import shutil
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from tokenbus_protocol.process.reaper import Reaper
from tokenbus_worker.engines.checks import Refusal
from tokenbus_worker.model_files.folder import fetch_folder

_CONFIG = "adapter_config.json"
_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")


@dataclass
class Copy:
    folder: Path
    running: int = 0
    needed_at: float = field(default_factory=time.monotonic)


class Adapters:
    def __init__(self) -> None:
        self.copies: dict[str, Copy] = {}
        # Those in the engine's memory, which evicts the least recently used, and how many fit.
        self.warm: dict[str, None] = {}
        self.slots = 0
        self.loads = 0
        self._root: Path | None = None
        # It removes the copies however this process ends.
        self._reaper: Reaper | None = None

    def copy_from(self, path: str, is_3d: bool) -> tuple[str, Path]:
        """For a thread. Returns the digest and a new folder."""
        source = fetch_folder(path, [_CONFIG, *_WEIGHTS])
        weights = next((name for name in _WEIGHTS if (source / name).is_file()), None)
        if weights is None or not (source / _CONFIG).is_file():
            raise Refusal(f"{path} is no adapter: it must hold {_CONFIG} and {_WEIGHTS[0]}")
        folder, digest = Path(tempfile.mkdtemp(dir=self._own_root())), hashlib.sha256(bytes([is_3d]))
        try:
            for name in (_CONFIG, weights):
                with Path(shutil.copyfile(source / name, folder / name)).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError:
            shutil.rmtree(folder)
            raise
        return digest.hexdigest()[:24], folder

    def add(self, digest: str, folder: Path) -> None:
        self.copies[digest] = Copy(folder)
        self._touch(digest)

    def remove(self, digest: str) -> Path:
        self.warm.pop(digest, None)
        return self.copies.pop(digest).folder

    def job_began(self, digest: str) -> None:
        self.copies[digest].running += 1
        self._touch(digest)

    def job_ended(self, digest: str) -> None:
        copy = self.copies[digest]
        copy.running, copy.needed_at = copy.running - 1, time.monotonic()

    def _touch(self, digest: str) -> None:
        self.loads += digest not in self.warm
        self.warm.pop(digest, None)
        self.warm[digest] = None
        if len(self.warm) > self.slots:
            del self.warm[next(iter(self.warm))]

    def _own_root(self) -> Path:
        if self._root is None:
            self._root, self._reaper = Path(tempfile.mkdtemp(prefix="tokenbus-adapters-")), Reaper()
            self._reaper.adopt_folder(str(self._root))
        return self._root

"""Tells one set of weights from another without reading all of it."""

import hashlib
from pathlib import Path

_PATTERNS = ("*.safetensors", "*.gguf", "*.bin", "*.pt")
_SAMPLES_PER_FILE = 1024
_SAMPLE_BYTES = 4096


def weights_digest(folder: Path) -> str | None:
    """Of evenly spaced samples, which any fine-tune changes. None if the folder has no weights."""
    files = next((found for pattern in _PATTERNS if (found := sorted(folder.glob(pattern)))), None)
    if files is None:
        return None
    digest = hashlib.sha256()
    for path in files:
        size = path.stat().st_size
        digest.update(size.to_bytes(8))
        with path.open("rb", buffering=0) as file:
            for offset in range(0, size, max(size // _SAMPLES_PER_FILE, _SAMPLE_BYTES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()


def tensor_shapes(folder: Path) -> dict[str, list[int]]:
    """From the safetensors files' headers. Raises for a file that is cut short."""
    from safetensors import safe_open

    files = sorted(folder.glob("*.safetensors"))
    shapes: dict[str, list[int]] = {}
    # Mistral's folders have the same weights twice, under other names.
    for path in [each for each in files if not each.name.startswith("consolidated")] or files:
        with safe_open(path, framework="numpy") as file:
            shapes |= {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    return shapes

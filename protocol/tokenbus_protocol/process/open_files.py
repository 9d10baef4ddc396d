"""The limit on open files, which bounds a process's connections."""

import contextlib
import resource

# macOS has no hard limit, yet refuses a soft one above this.
_WITHOUT_HARD_LIMIT = 10240


def raise_open_file_limit() -> None:
    """To the hard limit. The soft one is often 1,024, and a pod has no way to set it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, _WITHOUT_HARD_LIMIT) if hard == resource.RLIM_INFINITY else hard
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def open_file_limit() -> int:
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]

"""Imports a module by the path that it had in an earlier release. Each package lists its own in `aliases`."""

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any


def keep_importable(moved: Mapping[str, str]) -> None:
    # First, or a module of a moved folder would be found there and loaded a second time.
    sys.meta_path.insert(0, _Forwarder(moved))


class _Forwarder:
    def __init__(self, moved: Mapping[str, str]) -> None:
        self._moved = moved

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name in self._moved else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(self._moved[module.__name__])

    def get_code(self, name: str) -> CodeType:
        """For `python -m`."""
        program = f"import runpy; runpy.run_module({self._moved[name]!r}, run_name='__main__')"
        return compile(program, name, "exec")

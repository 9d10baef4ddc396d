"""The bodies and queries of control routes."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

# Names go into logs and metrics, and versions into a header.
Name = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f]+$(?!\n)", max_length=256)]
Version = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:@/+-]+$(?!\n)", max_length=128)]
Path = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f]+$(?!\n)", max_length=1024)]


class Target(Struct, kw_only=True):
    model: str | None = None


class Pause(Target, kw_only=True):
    mode: Literal["wait", "keep", "abort"] = "wait"


class Unload(Struct, kw_only=True):
    lora_name: Name


class Load(Target, kw_only=True):
    lora_name: Name
    lora_path: Path
    load_inplace: bool | None = None
    is_3d_lora_weight: bool | None = None


class Reload(Target, kw_only=True):
    weights_path: Path
    weight_version: Version

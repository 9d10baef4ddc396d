"""Finds the file that --chat-template names, in the places where `vllm serve` would."""

from importlib.util import find_spec
from pathlib import Path

from tokenbus_protocol.errors import StartupError

# The current folder of vLLM's image, which has vLLM's examples/.
IMAGE_FOLDER = Path("/vllm-workspace")


def find_template(given: Path) -> Path:
    if "{{" in str(given) or "{%" in str(given):
        raise StartupError("--chat-template takes a file, not the template itself: save it in one")
    folders = [Path(), IMAGE_FOLDER]
    if (vllm := find_spec("vllm")) and vllm.origin:
        package = Path(vllm.origin).parent
        # A checkout of vLLM has examples/ beside the package.
        folders += [package.parent, package / "transformers_utils" / "chat_templates"]
    for folder in folders:
        if (path := folder / given.expanduser()).exists():
            return path
    if given.parts[:1] == ("examples",):
        raise StartupError(
            f"--chat-template {given} is neither here nor in {IMAGE_FOLDER}. vLLM's wheel has no examples/: "
            "copy the file from its source, or leave the option out to use the model's own template"
        )
    return given

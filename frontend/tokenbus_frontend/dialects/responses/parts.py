"""From an item's content to a message's parts."""

from tokenbus_frontend.dialects.common.openai_messages import parse_file, unknown_part
from tokenbus_frontend.media.sources import image_at
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.stand_in import left_out
from tokenbus_protocol.job import Media


def parts_of(content: str | list[Json], path: str) -> list[str | Media]:
    if isinstance(content, str):
        return [content]
    return [each for index, part in enumerate(content) for each in _parts(part, f"{path}[{index}]")]


def _parts(part: Json, path: str) -> list[str | Media]:
    match part["type"]:
        case "input_text" | "output_text":
            return [part["text"]]
        case "input_image" if "file_id" in part:
            return [left_out("image", f"{path}.file_id", "is not supported: send the image in `image_url`")]
        case "input_image":
            return [image_at(part["image_url"], f"{path}.image_url")]
        case "input_file":
            key = "file_url" if "file_url" in part else "file_data"
            return parse_file(part.get(key), part.get("filename"), f"{path}.{key}")
    return [unknown_part(part["type"], path)]

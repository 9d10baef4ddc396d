"""Checks the formats that the operator chose, and reads those that are files."""

import json
from pathlib import Path
from typing import Any

from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.formats.template import Purpose, ResponseTemplate, built_in_templates, detected_names


def read_response_format(choice: str | None, purpose: Purpose) -> dict[str, Any] | None:
    """The file's template. None for a known name, or no choice."""
    known = built_in_templates(purpose)
    if not choice or choice in known or choice in detected_names(purpose):
        return None
    given = f"--{purpose}-parser {choice}"
    try:
        # Given bytes, `json` recognises UTF-16 and byte-order marks.
        source = json.loads(Path(choice).expanduser().read_bytes())
        if isinstance(source, dict):
            # A whole tokenizer_config.json will do.
            source = source.get("response_template", source)
        # It goes on the card, which cannot carry half a surrogate pair.
        json.dumps(source, ensure_ascii=False).encode()
        if not ResponseTemplate.read(source).serves(purpose):
            field = "`thinking` field with an opening" if purpose == "reasoning" else "`tool_calls` field"
            raise ValueError(f"it has no {field}")
    except FileNotFoundError:
        raise StartupError(
            f"{given} is neither a file nor one of {', '.join(known)}, nor a name of vLLM's"
        ) from None
    except OSError as error:
        raise StartupError(f"{given}: {error.strerror}") from error
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise StartupError(f"{given} is not valid JSON: {error}") from error
    except ValueError as error:
        raise StartupError(f"{given} is not a usable response template: {error}") from error
    return dict(source)

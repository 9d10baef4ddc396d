"""Reads the operator's chat template."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Node
from jinja2.parser import Parser

from tokenbus_protocol.errors import StartupError

# Whatever the file's name: such text is valid Jinja too, and would reach the model as it is.
_JSON_WITH_TEMPLATE = re.compile(r'\s*\{\s*(?=").*"chat_template"\s*:', re.DOTALL)


class _Named(msgspec.Struct):
    name: str
    template: str


class _Wrapper(msgspec.Struct):
    chat_template: str | list[_Named] | dict[str, str]


class _GenerationBlock(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def read_chat_template(path: Path) -> str:
    return read_chat_templates(path)["default"]


def read_chat_templates(path: Path) -> dict[str, str]:
    """By name. The file is Jinja, or JSON with a `chat_template` key, as Hugging Face ships it."""
    try:
        with path.open("rb") as file:
            is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        text = path.read_text(encoding="utf-16" if is_utf16 else "utf-8-sig")
        if not text.strip():
            raise StartupError(f"--chat-template {path} is empty")
        is_json = path.suffix.lower() == ".json" or _JSON_WITH_TEMPLATE.match(text)
        templates = _unwrapped(text, path) if is_json else {"default": text}
        for source in templates.values():
            jinja2.Environment(extensions=[loopcontrols, _GenerationBlock]).compile(source)
    except OSError as error:
        raise StartupError(f"--chat-template {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise StartupError(f"--chat-template {path} is neither UTF-8 nor UTF-16: {error}") from error
    except jinja2.TemplateSyntaxError as error:
        line = f"line {error.lineno}{' of the template' if is_json else ''}"
        raise StartupError(f"--chat-template {path}, {line}: {error.message}") from error
    return templates


def _unwrapped(text: str, path: Path) -> dict[str, str]:
    try:
        wrapper = msgspec.convert(json.loads(text), _Wrapper)
    except json.JSONDecodeError as error:
        raise StartupError(f"--chat-template {path} is not valid JSON: {error}") from error
    except msgspec.ValidationError as error:
        raise StartupError(f"--chat-template {path} holds no chat template: {error}") from error
    templates = templates_by_name(msgspec.to_builtins(wrapper.chat_template))
    if not templates.get("default", "").strip():
        raise StartupError(f"--chat-template {path}: its `chat_template` is empty, or has none named default")
    return templates


def templates_by_name(templates: Any) -> dict[str, str]:
    if isinstance(templates, list):
        return {entry["name"]: entry["template"] for entry in templates}
    if isinstance(templates, dict):
        return templates
    return {"default": templates} if templates else {}

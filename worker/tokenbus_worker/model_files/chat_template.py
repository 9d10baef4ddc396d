"""Reads the operator's chat template."""

import codecs
from pathlib import Path

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Node
from jinja2.parser import Parser

from tokenbus_protocol.errors import StartupError


class _GenerationBlock(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def read_chat_template(path: Path) -> str:
    try:
        with path.open("rb") as file:
            is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        source = path.read_text(encoding="utf-16" if is_utf16 else "utf-8-sig")
        jinja2.Environment(extensions=[loopcontrols, _GenerationBlock]).compile(source)
    except OSError as error:
        raise StartupError(f"--chat-template {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise StartupError(f"--chat-template {path} is neither UTF-8 nor UTF-16: {error}") from error
    except jinja2.TemplateSyntaxError as error:
        raise StartupError(f"--chat-template {path}, line {error.lineno}: {error.message}") from error
    if not source.strip():
        raise StartupError(f"--chat-template {path} is empty")
    return source

"""Random values of the SDKs' request types, which say what is legal in each API."""

import collections.abc
import functools
import os
import types
import typing

from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

# Few, so that ids and names meet. Some are JSON that is no object, or that was cut short.
_TEXTS = ("a", "b", "Oslo is cold", "", '{"city": "Os', '{"city": "Oslo"}', '"Oslo"', "[1]", "data:,x")
_DEEPEST = 7
_hints = functools.cache(functools.partial(get_type_hints, include_extras=True))


def kinds_of(shape):
    """A union's members, without the classes of replies, which are sent as the same JSON."""
    if typing.get_origin(shape) in (typing.Union, types.UnionType):
        return [kind for member in typing.get_args(shape) for kind in kinds_of(member)]
    if typing.get_origin(shape) is typing.Annotated:
        return kinds_of(typing.get_args(shape)[0])
    return [] if isinstance(shape, type) and issubclass(shape, BaseModel) else [shape]


def legal(shape, chance, depth=0):
    shape = chance.choice(kinds_of(shape) or [dict])
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin in (typing.Required, typing.NotRequired):
        return legal(arguments[0], chance, depth)
    if origin is typing.Literal:
        return chance.choice(arguments)
    if is_typeddict(shape):
        return {
            name: legal(field, chance, depth + 1)
            for name, field in _hints(shape).items()
            if _is_required(field) or (depth < _DEEPEST and chance.random() < 0.5)
        }
    if shape in (dict, object, typing.Any) or origin in (dict, collections.abc.Mapping):
        return chance.choice([{}, {"city": "Oslo"}])
    if len(arguments) == 1 and origin not in (typing.IO, os.PathLike):
        return [
            legal(arguments[0], chance, depth + 1) for _ in range(chance.randint(0, 3 * (depth < _DEEPEST)))
        ]
    return {type(None): None, bool: chance.random() < 0.5, int: 1, float: 0.5}.get(
        shape, chance.choice(_TEXTS)
    )


def _is_required(field):
    while typing.get_origin(field) is typing.Annotated:
        field = typing.get_args(field)[0]
    return typing.get_origin(field) is typing.Required

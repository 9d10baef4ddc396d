"""The public names of the installed packages, as a list, and what a later version broke of such a list.

A list has a line for each module, and below it an indented line for each name that the module defines.
A class's members follow it after semicolons. `=` marks an argument that has a default.

    package.module
     LIMIT
     Reader(path, *, strict=); path; async read(size=)
"""

import ast
import enum
import functools
import importlib
import inspect
import re
import sys
import textwrap
from inspect import Parameter
from pathlib import Path

PACKAGES = ("tokenbus", "tokenbus_frontend", "tokenbus_protocol", "tokenbus_worker")
_ENTRY = re.compile(r"(?P<is_async>async )?(?P<name>\w+)(\((?P<arguments>.*)\))?")


def list_names():
    for package in PACKAGES:
        folder = Path(importlib.import_module(package).__file__).parent
        files = [each for each in folder.rglob("*.py") if each.stem not in ("__main__", "aliases")]
        paths = [".".join(each.relative_to(folder.parent).with_suffix("").parts) for each in files]
        for path in sorted(each.removesuffix(".__init__") for each in paths):
            module = importlib.import_module(path)
            yield path
            for name in sorted(_defined_in(module)):
                value = getattr(module, name)
                members = sorted(_members(value)) if _is_ours(value) and inspect.isclass(value) else []
                yield " " + "; ".join([_entry(module, name), *(_entry(value, each) for each in members)])


def read_names(path):
    """For each module and each name in it, the entries of that name and of its members."""
    modules = {}
    for line in path.read_text().splitlines():
        if line.startswith(" "):
            entries = line.strip().split("; ")
            next(reversed(modules.values()))[_ENTRY.fullmatch(entries[0])["name"]] = entries
        else:
            modules[line] = {}
    return modules


def find_breaks(modules):
    for path, names in modules.items():
        try:
            module = importlib.import_module(path)
        except ImportError as error:
            yield f"{path} does not import: {error}"
            continue
        for name, (entry, *members) in names.items():
            if not hasattr(module, name):
                yield f"{path}.{name} is gone"
                continue
            value = getattr(module, name)
            if _is_copy(value):
                yield f"{path}.{name} is a copy of {value.__module__}.{value.__name__}"
            yield from _changes(path, module, entry)
            for member in members:
                yield from _changes(f"{path}.{name}", value, member)
    yield from _files_run_twice()


def _changes(where, owner, entry):
    old = _ENTRY.fullmatch(entry)
    name = old["name"]
    if not hasattr(owner, name) and name not in _members(owner):
        yield f"{where}.{name} is gone"
    elif old["arguments"] is not None:
        signature = _signature(owner, name)
        fits = signature is not None and _takes_every_call(signature, _parse(old["arguments"]))
        if not fits or bool(old["is_async"]) != inspect.iscoroutinefunction(getattr(owner, name)):
            yield f"{where}: {entry} became {_entry(owner, name)}"


def _takes_every_call(new, old):
    """Whether the shortest and the longest calls still bind, each value to the argument of its old name."""
    kinds = {each.kind for each in new.parameters.values()}
    starred = {Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD}
    named = [each for each in old if each.kind not in starred]
    for given in (named, [each for each in named if each.default is each.empty]):
        for last_by_position in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD):
            by_position = [each.name for each in given if each.kind <= last_by_position]
            by_name = {each.name: each.name for each in given if each.kind > last_by_position}
            try:
                bound = new.bind(*by_position, **by_name).arguments
            except TypeError:
                return False
            if any(bound.get(each.name) != each.name for each in given if each.kind != each.POSITIONAL_ONLY):
                return False
    return {each.kind for each in old} & starred <= kinds


def _parse(arguments):
    function = eval(f"lambda {arguments.replace('=', '=None')}: None")
    return list(inspect.signature(function).parameters.values())


def _entry(owner, name):
    signature = _signature(owner, name)
    if signature is None:
        return name
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else None)
        for each in signature.parameters.values()
    ]
    arguments = str(inspect.Signature(bare)).replace("=None", "=")
    return f"{'async ' * inspect.iscoroutinefunction(getattr(owner, name))}{name}{arguments}"


def _signature(owner, name):
    """As a caller sees it, so without `self`. None for data, and for what nobody constructs."""
    value = getattr(owner, name, None)
    if not (inspect.isclass(value) or inspect.isroutine(value)) or not _is_ours(value):
        return None
    if isinstance(value, enum.EnumType) or getattr(value, "_is_protocol", False):
        return None
    is_method = inspect.isclass(owner) and not isinstance(inspect.getattr_static(owner, name), staticmethod)
    try:
        return inspect.signature(value.__get__(owner) if is_method and inspect.isfunction(value) else value)
    except ValueError:
        return None


def _is_ours(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] in PACKAGES


def _is_copy(value):
    if not (inspect.isclass(value) or inspect.isfunction(value)) or not _is_ours(value):
        return False
    return getattr(importlib.import_module(value.__module__), value.__name__, value) is not value


def _files_run_twice():
    first = {}
    for path, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if path.partition(".")[0] in PACKAGES else None
        if file and first.setdefault(file, module) is not module:
            yield f"{path} is a copy of {first[file].__name__}"


def _defined_in(module):
    names = _bound_by(ast.parse(Path(module.__file__).read_text()).body) | set(
        vars(module).get("__all__", ())
    )
    return {name for name in names if not name.startswith("_") and hasattr(module, name)}


@functools.cache
def _members(cls):
    """Methods, properties, fields and what is assigned to `self`, with those of our base classes."""
    names = set()
    for base in filter(_is_ours, getattr(cls, "__mro__", ())):
        try:
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(base))).body
        except OSError:  # made by a call, so it has no source
            names |= set(inspect.get_annotations(base))
            continue
        names |= _bound_by(definition.body)
        stores = [each for each in _stores(definition) if isinstance(each, ast.Attribute)]
        names |= {each.attr for each in stores if ast.unparse(each.value) == "self"}
    protocols = re.compile(r"__(a?(enter|exit|iter|next)|await|bool|call|contains|len|[gs]etitem)__")
    return {name for name in names if not name.startswith("_") or protocols.fullmatch(name)}


def _bound_by(statements):
    names = set()
    for each in statements:
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(each.name)
        else:
            names |= {store.id for store in _stores(each) if isinstance(store, ast.Name)}
    return names


def _stores(node):
    return [each for each in ast.walk(node) if isinstance(getattr(each, "ctx", None), ast.Store)]


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("".join(f"{line}\n" for line in list_names()))

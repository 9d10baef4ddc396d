"""Signs the special tokens in a template's literals, without changing what the template decides."""

from collections.abc import Callable
from typing import Any

from jinja2 import Environment, nodes
from jinja2.visitor import NodeTransformer

from tokenbus_frontend.prompt.guard import is_signed, signed_characters, unsigned
from tokenbus_frontend.request.meter import Scratch, spend

# These only look at their subject, so it needs no signatures.
_INSPECTING = {"startswith", "endswith", "find", "rfind", "index", "rindex", "count", "length"}
# These search their subject for their first argument, which must match what a client wrote.
_SEARCHING = _INSPECTING | {"split", "rsplit", "partition", "rpartition", "replace"}
_SEARCHING |= {"strip", "lstrip", "rstrip", "trim", "removeprefix", "removesuffix"}
_SELECTING = {"select", "reject", "selectattr", "rejectattr"}


def sign_literals(tree: nodes.Template, environment: Environment, sign: Callable[[str], str]) -> None:
    environment.filters.update(
        unsigned_text=_unsigned_text, unsigned_items=_unsigned_items, sliceable=_sliceable
    )
    _Signer(sign).visit(tree)
    tree.set_environment(environment)


def _unsigned_text(value: Any) -> Any:
    return unsigned(value) if type(value) is str else value


def _unsigned_items(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_unsigned_text, value))
    return _unsigned_text(value)


class _Sliceable:
    """Signed text whose signatures take up no positions, so that no cut falls inside one."""

    def __init__(self, text: str) -> None:
        # An object for each character, and only while one subscript is taken.
        with Scratch():
            spend(len(text) * (8 if text.isascii() else 88))
            self._characters = signed_characters(text)

    def __getitem__(self, position: int | slice) -> str:
        return "".join(self._characters[position])


def _sliceable(value: Any) -> Any:
    return _Sliceable(value) if type(value) is str and is_signed(value) else value


class _Signer(NodeTransformer):
    def __init__(self, sign: Callable[[str], str]) -> None:
        self._sign = sign

    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.Node:
        node.data = self._sign(node.data)
        return node

    def visit_Const(self, node: nodes.Const) -> nodes.Node:
        if isinstance(node.value, str):
            node.value = self._sign(node.value)
        return node

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        self.generic_visit(node)
        if not (isinstance(node.arg, nodes.Const) and isinstance(node.arg.value, str)):
            node.node = _filtered(node.node, "sliceable")
        return node

    def visit_Compare(self, node: nodes.Compare) -> nodes.Node:
        self.generic_visit(node)
        first = node.ops[0]
        if len(node.ops) == 1 and first.op in ("eq", "ne") and _is_plain_constant(first.expr):
            return node
        node.expr = _without_signatures(node.expr)
        for operand in node.ops:
            operand.expr = _without_signatures(operand.expr)
        return node

    def visit_Test(self, node: nodes.Test) -> nodes.Node:
        self.generic_visit(node)
        if node.args:
            node.node = _without_signatures(node.node)
            node.args = [_without_signatures(argument) for argument in node.args]
        return node

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        self.generic_visit(node)
        if isinstance(node.node, nodes.Getattr):
            _unsign_search(node.node.attr, node.node, node.args)
        return node

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        self.generic_visit(node)
        _unsign_search(node.name, node, node.args)
        if node.name in _SELECTING:
            node.args = [_without_signatures(argument) for argument in node.args]
        return node


def _unsign_search(name: str, operation: nodes.Getattr | nodes.Filter, arguments: list[nodes.Expr]) -> None:
    if name in _INSPECTING and operation.node is not None:
        operation.node = _filtered(operation.node, "unsigned_text")
    if name in _SEARCHING and arguments:
        arguments[0] = _without_signatures(arguments[0])


def _is_plain_constant(node: nodes.Expr) -> bool:
    return isinstance(node, nodes.Const) and _unsigned_text(node.value) == node.value


def _without_signatures(node: nodes.Expr) -> nodes.Expr:
    return _filtered(node, "unsigned_items")


def _filtered(node: nodes.Expr, filter_name: str) -> nodes.Expr:
    """Jinja folds the filter away where its subject is constant."""
    return nodes.Filter(node, filter_name, [], [], None, None, lineno=node.lineno)

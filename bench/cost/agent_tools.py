"""A coding agent's tools: each one's parameters, the required one first."""

from typing import Any

_Schema = dict[str, Any]

_TEXT: _Schema = {"type": "string"}
_FLAG: _Schema = {"type": "boolean", "default": False}
_COUNT: _Schema = {"type": "integer", "minimum": 0}


def _choice(*values: str) -> _Schema:
    return {"type": "string", "enum": list(values)}


def _list(items: _Schema) -> _Schema:
    return {"type": "array", "items": items, "minItems": 1}


def _record(**properties: _Schema) -> _Schema:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


TOOLS: dict[str, dict[str, _Schema]] = {
    "read_file": {"path": _TEXT, "offset": _COUNT, "limit": _COUNT},
    "write_file": {"path": _TEXT, "content": _TEXT},
    "edit_file": {"path": _TEXT, "old_text": _TEXT, "new_text": _TEXT, "replace_all": _FLAG},
    "edit_many": {"edits": _list(_record(path=_TEXT, old_text=_TEXT, new_text=_TEXT))},
    "edit_notebook": {"path": _TEXT, "cell": _COUNT, "source": _TEXT, "kind": _choice("code", "markdown")},
    "apply_patch": {"patch": _TEXT, "dry_run": _FLAG},
    "list_folder": {"path": _TEXT, "depth": _COUNT, "ignore": _list(_TEXT)},
    "find_files": {"pattern": _TEXT, "path": _TEXT},
    "grep": {"pattern": _TEXT, "path": _TEXT, "context": _COUNT, "show": _choice("lines", "files", "count")},
    "find_symbol": {"name": _TEXT, "kind": _choice("definition", "references", "implementations")},
    "run_command": {"command": _TEXT, "folder": _TEXT, "timeout": _COUNT, "in_background": _FLAG},
    "read_output": {"job": _TEXT, "filter": _TEXT},
    "stop_command": {"job": _TEXT},
    "run_tests": {"paths": _list(_TEXT), "keyword": _TEXT, "stop_at_first": _FLAG},
    "diagnostics": {"paths": _list(_TEXT), "severity": _choice("error", "warning", "hint")},
    "fetch_page": {"url": {"type": "string", "format": "uri"}, "question": _TEXT},
    "search_web": {"query": _TEXT, "domains": _list(_TEXT)},
    "update_plan": {"steps": _list(_record(step=_TEXT, status=_choice("pending", "active", "done")))},
    "ask_user": {"questions": _list(_record(question=_TEXT, options=_list(_record(label=_TEXT))))},
    "delegate": {"brief": _TEXT, "role": _choice("explore", "plan", "review"), "in_background": _FLAG},
}

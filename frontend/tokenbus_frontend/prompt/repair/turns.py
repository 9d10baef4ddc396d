"""Makes turns alternate, for a template that insists on it."""

from tokenbus_frontend.prompt.needs import TemplateNeeds
from tokenbus_frontend.prompt.template import TemplateMessage

_NOTHING = "[No message.]"


def in_turn(
    turns: list[TemplateMessage], needs: TemplateNeeds, repairs: set[str], continues: bool
) -> list[TemplateMessage]:
    """Their contents are still text. `continues` says that the model is to go on with the last."""
    groups: list[list[TemplateMessage]] = []
    speaker = None
    for turn in turns:
        role = turn["role"]
        if role in ("system", "developer"):
            groups.append([turn])
            continue
        repeats = needs.refuses_repeated_roles and role == speaker != "tool"
        if repeats and groups[-1][0]["role"] == role and "tool_calls" not in groups[-1][-1]:
            groups[-1].append(turn)
            continue
        if (
            repeats
            or (needs.refuses_other_openings and speaker is None and role != "user")
            or (needs.refuses_user_after_result and speaker == "tool" and role == "user")
        ):
            groups.append([{"role": "assistant" if role == "user" else "user", "content": _NOTHING}])
        groups.append([turn])
        speaker = role
    if needs.refuses_other_openings and speaker is None:
        groups.append([{"role": "user", "content": _NOTHING}])
    ordered = [_joined(group) for group in groups]
    if needs.refuses_empty_turns:
        settled = len(ordered) - continues
        ordered[:settled] = map(_not_empty, ordered[:settled])
    if ordered != turns:
        repairs.add("turn_order")
    return ordered


def _joined(group: list[TemplateMessage]) -> TemplateMessage:
    if len(group) == 1:
        return group[0]
    joined = {key: value for turn in group for key, value in turn.items()}
    return joined | {"content": "\n\n".join(turn["content"] for turn in group if turn["content"])}


def _not_empty(turn: TemplateMessage) -> TemplateMessage:
    is_empty = turn["role"] in ("user", "assistant") and not turn["content"] and "tool_calls" not in turn
    return turn | {"content": _NOTHING} if is_empty else turn

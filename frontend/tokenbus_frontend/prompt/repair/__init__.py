"""Makes any legal history one that the model can take: a client sends it again on every turn.

Each repair depends only on the history and the template, so the next turn's prompt begins the same way.
It adds its name to `repairs`, which the reply and the metrics show.
"""

REPAIRS = (
    "arguments",
    "audio",
    "document",
    "image",
    "item",
    "tool_results",
    "tool_turns",
    "truncation",
    "turn_order",
)

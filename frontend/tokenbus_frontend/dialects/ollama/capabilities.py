"""What a model can do, in Ollama's words. Clients offer a feature only where it is listed."""

from tokenbus_frontend.model import Model
from tokenbus_frontend.request import Conversation, GenerationRequest, Message, Sampling, Tool, Toolset
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.tasks.infill import infill_markers


def capabilities_of(model: Model) -> list[str]:
    can, markers = model.card.abilities, model.outputs.format.template
    abilities = {
        "completion": "generate" in can,
        "tools": bool(markers.calls) and _takes_tools(model),
        "thinking": "generate" in can and markers.reasoning_opening is not None,
        "insert": "generate" in can and infill_markers(model.outputs.vocabulary.added_tokens) is not None,
        "vision": "images" in can,
        "embedding": "embed" in can,
    }
    return [name for name, is_able in abilities.items() if is_able]


def _takes_tools(model: Model) -> bool:
    """Tries a request, so that the list cannot disagree with what is served."""
    tool = Tool("sample_tool", "A sample.", {"type": "object", "properties": {}})
    conversation = Conversation([Message("user", ["sample question"])], toolset=Toolset([tool]))
    try:
        model.prepare(GenerationRequest(id="", model=None, prompts=[conversation], sampling=Sampling()))
    except ApiError:
        return False
    return True

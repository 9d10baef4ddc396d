"""Generating the `n` likeliest answers that a beam search finds. `generation/beam_steps.py` runs it."""

from tokenbus_frontend.model import Model
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import Conversation, GenerationRequest
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_frontend.tasks.generate import Generate

NOT_WITH_BEAMS = "cannot be combined with `use_beam_search`"
MAX_LENGTH_PENALTY = 10
# Of each beam's next tokens. Twice the width leaves enough to go on with when some of them end it.
CANDIDATES_PER_WIDTH = 2


class BeamSearch(Generate, frozen=True):
    length_penalty: float = 1.0

    def __repr__(self) -> str:
        return f"BeamSearch(length_penalty={self.length_penalty})"

    def prompts(self, request: GenerationRequest, model: Model) -> list[Prompt]:
        """Engines score tokens before any grammar, so a search could not keep to one."""
        if not abs(self.length_penalty) <= MAX_LENGTH_PENALTY:
            problem = f"must be from -{MAX_LENGTH_PENALTY} to {MAX_LENGTH_PENALTY}, got {self.length_penalty}"
            raise invalid("length_penalty", problem)
        if request.n > (widest := model.card.max_logprobs // CANDIDATES_PER_WIDTH):
            raise invalid("n", f"must be at most {widest} for a beam search on this model, got {request.n}")
        if request.grammar is not None:
            raise unsupported("grammar", NOT_WITH_BEAMS)
        if request.logprob_token_ids:
            raise unsupported("logprob_token_ids", NOT_WITH_BEAMS)
        for source in request.prompts:
            if isinstance(source, Conversation) and source.toolset and source.toolset.choice == "required":
                raise unsupported("tool_choice", f"forces a call, which {NOT_WITH_BEAMS}")
        return super().prompts(request, model)

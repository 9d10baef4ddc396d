"""vLLM's `use_beam_search`, and what a request cannot ask for beside it."""

import msgspec

from tokenbus_frontend.dialects.common.body import Unsupported, refuse_unsupported
from tokenbus_frontend.dialects.common.openai_sampling import UNSUPPORTED_SAMPLING, SamplingFields
from tokenbus_frontend.request.errors import unsupported
from tokenbus_frontend.tasks.beam_search import NOT_WITH_BEAMS, BeamSearch

# A search goes by the model's own logprobs, which none of these change. vLLM ignores them.
_SAMPLER_ONLY: Unsupported = {
    "allowed_token_ids": (),
    "bad_words": (),
    "frequency_penalty": (0,),
    "logit_bias": ({},),
    "min_p": (0,),
    "min_tokens": (0,),
    "presence_penalty": (0,),
    "repetition_penalty": (1,),
    "top_k": (0, -1),
    "top_p": (1,),
}


class BeamFields(SamplingFields, kw_only=True):
    use_beam_search: bool | None = None
    length_penalty: float | None = None

    def beam_search(self) -> BeamSearch | None:
        length_penalty = 1.0 if self.length_penalty is None else self.length_penalty
        if self.use_beam_search:
            refuse_unsupported(msgspec.structs.asdict(self), _SAMPLER_ONLY, NOT_WITH_BEAMS)
            return BeamSearch(length_penalty=length_penalty)
        if length_penalty != 1:
            raise unsupported("length_penalty", "needs `use_beam_search` to be true")
        return None


UNSUPPORTED_GENERATION: Unsupported = {
    field: values
    for field, values in UNSUPPORTED_SAMPLING.items()
    if field not in BeamFields.__struct_fields__
}

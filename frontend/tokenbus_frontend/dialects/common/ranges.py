"""Numbers whose limits show in the OpenAPI description. `validation` enforces them, after the template."""

from typing import Annotated

import msgspec

from tokenbus_frontend.request.validation import MAX_LOGIT_BIAS, MAX_LOGPROBS, MAX_N, RANGES


def _between(lowest: float, highest: float) -> msgspec.Meta:
    return msgspec.Meta(extra_json_schema={"minimum": lowest, "maximum": highest})


MaxTokens = Annotated[int, _between(*RANGES["max_tokens"])]
MinTokens = Annotated[int, _between(*RANGES["min_tokens"])]
Temperature = Annotated[float, _between(*RANGES["temperature"])]
TopP = Annotated[float, _between(*RANGES["top_p"])]
TopK = Annotated[int, _between(*RANGES["top_k"])]
MinP = Annotated[float, _between(*RANGES["min_p"])]
PresencePenalty = Annotated[float, _between(*RANGES["presence_penalty"])]
FrequencyPenalty = Annotated[float, _between(*RANGES["frequency_penalty"])]
RepetitionPenalty = Annotated[float, _between(*RANGES["repetition_penalty"])]
Seed = Annotated[int, _between(*RANGES["seed"])]
LogitBias = Annotated[float, _between(-MAX_LOGIT_BIAS, MAX_LOGIT_BIAS)]
Samples = Annotated[int, _between(1, MAX_N)]
Alternatives = Annotated[int, _between(0, MAX_LOGPROBS)]

"""The checks on a request that need no model. They run after the request template, for every dialect."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from tokenbus_frontend.request import Conversation, GenerationRequest, Sampling, Tool, Toolset
from tokenbus_frontend.request.errors import invalid

MAX_N = 128
MAX_PROMPTS = 2048
MAX_CHOICES = 4096
MAX_MESSAGES = 65536
MAX_TOOLS = 4096
MAX_TOOL_NAME_CHARACTERS = 256
MAX_STOPS = 256
MAX_STOP_CHARACTERS = 1024
MAX_STOP_TOKEN_IDS = 1024
MAX_ALLOWED_TOKEN_IDS = 1024
MAX_LOGPROB_TOKEN_IDS = 128
MAX_BAD_WORDS = 128
MAX_BAD_WORD_CHARACTERS = 1024
MAX_LOGIT_BIASES = 1024
MAX_LOGIT_BIAS = 100
MAX_LOGPROBS = 20
MAX_CACHE_SALT_CHARACTERS = 1024
MAX_GRAMMAR_CHARACTERS = 2**20
# In JSON that a body has as a string, which the limits on the body's own values do not see.
MAX_VALUES_IN_TEXT = 250_000

_INT32_MAX = 2**31 - 1
_INT64_MAX = 2**63 - 1
RANGES: dict[str, tuple[float, float]] = {
    "max_tokens": (0, _INT64_MAX),
    "min_tokens": (0, _INT32_MAX),
    "temperature": (0, 2),
    "top_p": (0, 1),
    "top_k": (-1, _INT32_MAX),
    "min_p": (0, 1),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
    # Engines divide float32 logits by it, so an extreme value turns them into infinities.
    "repetition_penalty": (0.01, 100),
    "seed": (-_INT64_MAX - 1, _INT64_MAX),
}

Spell = Callable[[str], str]


def validate(request: GenerationRequest) -> None:
    spell = request.spell
    if request.model is None or not request.model.strip():
        raise invalid(spell("model"), "is required")
    _check_range(spell("n"), request.n, 1, MAX_N)
    _check_prompts(request)
    validate_sampling(request.sampling, spell)
    if request.logprobs is not None or request.prompt_logprobs is not None or request.logprob_token_ids:
        _check_logprobs(request)
    if (kept := request.truncate_prompt_tokens) is not None and kept < 1 and kept != -1:
        raise invalid(spell("truncate_prompt_tokens"), f"must be at least 1, or -1, got {kept}")
    if request.cache_salt is not None:
        _check_text(spell("cache_salt"), request.cache_salt, MAX_CACHE_SALT_CHARACTERS)
    if request.grammar is not None and request.grammar.kind != "json_object":
        _check_text(spell("grammar"), request.grammar.source, MAX_GRAMMAR_CHARACTERS)
    if request.grammar is not None and (pattern := request.grammar.whitespace_pattern):
        _check_text("structured_outputs.whitespace_pattern", pattern, MAX_GRAMMAR_CHARACTERS)


def validate_sampling(sampling: Sampling, spell: Spell) -> None:
    for field in RANGES:
        if (value := getattr(sampling, field)) is not None:
            _check_range(spell(field), value, *RANGES[field])
    if sampling.stop:
        _check_count(spell("stop"), sampling.stop, MAX_STOPS)
        for stop in sampling.stop:
            _check_text(spell("stop"), stop, MAX_STOP_CHARACTERS)
    if sampling.stop_token_ids:
        _check_token_ids(spell("stop_token_ids"), sampling.stop_token_ids, MAX_STOP_TOKEN_IDS)
    if sampling.allowed_token_ids:
        _check_token_ids(spell("allowed_token_ids"), sampling.allowed_token_ids, MAX_ALLOWED_TOKEN_IDS)
    if sampling.bad_words:
        _check_count(spell("bad_words"), sampling.bad_words, MAX_BAD_WORDS)
        for word in sampling.bad_words:
            _check_text(spell("bad_words"), word.lstrip(), MAX_BAD_WORD_CHARACTERS)
    if sampling.logit_bias:
        _check_token_ids(spell("logit_bias"), sampling.logit_bias, MAX_LOGIT_BIASES)
        for bias in sampling.logit_bias.values():
            _check_range(spell("logit_bias"), bias, -MAX_LOGIT_BIAS, MAX_LOGIT_BIAS)


def validate_conversation(conversation: Conversation, field: str = "messages") -> None:
    _check_count(field, conversation.messages, MAX_MESSAGES)
    if conversation.continue_final_message and conversation.add_generation_prompt:
        raise invalid("continue_final_message", "cannot be combined with `add_generation_prompt`")
    if conversation.toolset is not None:
        _check_toolset(conversation.toolset)


def most_values_in(json_text: str) -> int:
    return 1 + sum(map(json_text.count, ",:[{"))


def _check_logprobs(request: GenerationRequest) -> None:
    spell = request.spell
    if request.logprobs is not None:
        _check_range(spell("logprobs"), request.logprobs, 0, MAX_LOGPROBS)
    if request.logprob_token_ids:
        _check_token_ids(spell("logprob_token_ids"), request.logprob_token_ids, MAX_LOGPROB_TOKEN_IDS)
        if request.logprobs is None:
            raise invalid(spell("logprob_token_ids"), "needs `logprobs` to be set")
    if request.prompt_logprobs is not None:
        _check_range(spell("prompt_logprobs"), request.prompt_logprobs, 0, MAX_LOGPROBS)
        if request.stream:
            raise invalid(spell("prompt_logprobs"), "cannot be streamed")


def _check_toolset(toolset: Toolset) -> None:
    """Dialects nest a tool's members differently, so errors name the list and then the tool."""
    if toolset.tools:
        _check_count("tools", toolset.tools, MAX_TOOLS)
    elif toolset.choice == "required":
        raise invalid("tool_choice", "demands a call, but the request has no `tools`")
    names = set()
    for tool in toolset.tools:
        if problem := "its name is used twice" if tool.name in names else _problem_of(tool):
            raise invalid("tools", f"has the invalid tool {tool.name[:100]!r}: {problem}")
        names.add(tool.name)
    if toolset.named is not None and toolset.named not in names:
        raise invalid("tool_choice", f"names {toolset.named[:100]!r}, which is not among the `tools`")


def _problem_of(tool: Tool) -> str | None:
    # Looser than OpenAI's rule, since MCP and Ollama clients put dots, slashes and spaces in names.
    name = tool.name
    if not (0 < len(name) <= MAX_TOOL_NAME_CHARACTERS and name.isprintable() and name == name.strip()):
        return f"its name must be 1 to {MAX_TOOL_NAME_CHARACTERS} printable characters, with no outer spaces"
    schema = tool.parameters or {}
    if schema.get("type") not in (None, "object", ["object"]):
        return 'its parameters must be a JSON schema of type "object"'
    if schema.get("properties") and not isinstance(schema["properties"], dict):
        return "the `properties` of its parameters must be an object"
    required = schema.get("required") or []
    if not isinstance(required, list) or not all(isinstance(key, str) for key in required):
        return "the `required` of its parameters must be a list of names"
    return None


def _check_prompts(request: GenerationRequest) -> None:
    if len(request.prompts) != 1:
        _check_count(request.spell("prompt"), request.prompts, MAX_PROMPTS)
        if (choices := len(request.prompts) * request.n) > MAX_CHOICES:
            problem = f"times the number of prompts may be at most {MAX_CHOICES}, got {choices}"
            raise invalid(request.spell("n"), problem)
    checked = None
    for prompt in request.prompts:
        if isinstance(prompt, Conversation):
            # A batch shares its tools.
            unchecked = replace(prompt, toolset=None) if checked and prompt.toolset is checked else prompt
            validate_conversation(unchecked, request.spell("messages"))
            checked = prompt.toolset
        elif prompt == []:
            raise invalid(request.spell("prompt"), "must not have an empty list of token ids")


def _check_range(field: str, value: float, lowest: float, highest: float) -> None:
    # Written so that NaN fails.
    if not lowest <= value <= highest:
        raise invalid(field, f"must be from {lowest} to {highest}, got {value}")


def _check_count(field: str, items: Collection[object], most: int) -> None:
    if not items:
        raise invalid(field, "must not be empty")
    if len(items) > most:
        raise invalid(field, f"may have at most {most} entries, got {len(items)}")


def _check_text(field: str, text: str, longest: int) -> None:
    if not text:
        raise invalid(field, "must not be an empty string")
    if len(text) > longest:
        raise invalid(field, f"may be at most {longest} characters long, got {len(text)}")


def _check_token_ids(field: str, ids: Collection[int], most: int) -> None:
    _check_count(field, ids, most)
    for token in ids:
        if not 0 <= token <= _INT32_MAX:
            raise invalid(field, f"has {token}, which is not a token id")

from hypothesis import given
from hypothesis import strategies as st

from tokenbus_frontend.dialects.ollama import parse_generate
from tokenbus_frontend.dialects.ollama.context import pack_context, unpack_context
from tokenbus_frontend.request import Message


def turns_of(texts):
    return [Message(("user", "assistant")[at % 2], [text]) for at, text in enumerate(texts)]


@given(st.lists(st.text(max_size=8), min_size=1, max_size=5), st.data())
def test_a_context_gives_its_turns_back_and_any_end_of_it_gives_their_end(texts, data):
    context = pack_context(turns_of(texts))
    assert unpack_context(context) == turns_of(texts)
    assert max(context) < 2**31
    first, *rest = unpack_context(context[data.draw(st.integers(0, len(context) - 1)) :])
    cut, *whole = turns_of(texts)[-len(rest) - 1 :]
    assert (rest, first.role, cut.parts[0].endswith(first.parts[0])) == (whole, cut.role, True)


def test_a_new_system_prompt_replaces_the_contexts():
    context = pack_context([Message("system", ["old"]), *turns_of("ab")])
    [conversation] = parse_generate({"prompt": "c", "system": "new", "context": context}).request.prompts
    assert conversation.messages == [Message("system", ["new"]), *turns_of("abc")]

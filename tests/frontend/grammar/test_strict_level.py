import pytest

from tests.support import tool_model
from tests.support.tokenizers import small_card
from tokenbus_frontend.model import Model
from tokenbus_frontend.request import Conversation, GenerationRequest, Message, Sampling, Tool, Toolset
from tokenbus_frontend.tasks.jobs import make_jobs


def grammar_of(choice, *, strict=False, **card):
    model = Model(
        small_card(chat_templates={"default": tool_model.TEMPLATE}, tool_call_parser="hermes", **card)
    )
    toolset = Toolset([Tool("weather", None, tool_model.WEATHER_SCHEMA, strict)], choice)
    prompts = [Conversation([Message("user", ["Hi"])], toolset=toolset)]
    request = GenerationRequest(id="", model="m", prompts=prompts, sampling=Sampling())
    [job] = make_jobs(request, model.prepare(request), model.card, model.outputs.format)
    return job.grammar


def test_the_operators_strict_level_makes_every_tool_strict():
    assert grammar_of("auto") is None
    assert grammar_of("auto", strict_tools=True) == grammar_of("auto", strict=True) is not None


@pytest.mark.parametrize("choice", ["none", "required"])
def test_it_leaves_other_choices_alone(choice):
    assert grammar_of(choice, strict_tools=True) == grammar_of(choice)

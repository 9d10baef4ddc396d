"""`tokenbus check`: what a worker would find out about a model, without its weights."""

import argparse
import asyncio
import textwrap

from tokenbus_frontend.model import Model
from tokenbus_frontend.request import Conversation, Message, Tool, Toolset
from tokenbus_frontend.request.errors import ApiError
from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.formats.catalog import Choice
from tokenbus_protocol.formats.rehearsal import Rehearsal
from tokenbus_protocol.formats.report import describe_calls, describe_reasoning
from tokenbus_worker.card import card_and_format, operator_templates
from tokenbus_worker.engines.sim.arguments import SimArguments
from tokenbus_worker.engines.sim.model import describe_model
from tokenbus_worker.model_files.folder import find_folder, use_hub_token
from tokenbus_worker.model_files.tokenizer import read_tokenizer, read_tokenizer_without_torch
from tokenbus_worker.settings import WorkerSettings

_CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "A city"}}}
_TOOLS = Toolset([Tool("get_weather", "Tells the weather", _CITY)])
_QUESTION = Message("user", ["Is it raining in Oslo?"])


def run_check(settings: WorkerSettings) -> int:
    """Fails if the model has a chat template and cannot chat."""
    card, choice = _describe(settings)
    try:
        model = Model(card)
    except ValueError as error:
        raise StartupError(f"A frontend could not use this model: {error}") from None
    vocabulary = model.outputs.vocabulary
    endings = ", ".join(repr(vocabulary.decode([token])) for token in card.eos_token_ids) or "no token"
    print(f"Tokenizer:   {vocabulary.size:,} tokens; an answer ends with {endings}")
    if not card.chat_templates:
        print("Template:    none, so it serves no chat; see --chat-template")
        return 0
    print(f"Template:    {settings.chat_template or 'the one that comes with the model'}")
    print(f"Reasoning:   {describe_reasoning(choice)}")
    print(f"Tool calls:  {describe_calls(choice)}")
    toolset = _TOOLS if model.outputs.format.template.calls else None
    try:
        prompt = model.prompts.build(Conversation([_QUESTION], toolset=toolset))
    except ApiError as error:
        raise StartupError(f"The sample request fails. {error.message}") from None
    _show(f"A sample prompt, of {len(prompt.token_ids)} tokens", prompt.text or "")
    if call := Rehearsal(card).calls([("get_weather", {"city": "Oslo"})]):
        _show("A call, as the template writes it", call)
    return 0


def _describe(settings: WorkerSettings) -> tuple[ModelCard, Choice]:
    # Of the engine's options, only these say which files to read.
    parser = argparse.ArgumentParser(prog="tokenbus check", add_help=False, allow_abbrev=False)
    for flag in ("--revision", "--tokenizer", "--tokenizer-revision"):
        parser.add_argument(flag)
    parser.add_argument("--trust-remote-code", action="store_true")
    engine, _ = parser.parse_known_args(settings.engine_args)
    templates, mode = operator_templates(settings), settings.tokenizer_mode
    use_hub_token(settings.hf_token)
    source = find_folder(engine.tokenizer or settings.model, engine.tokenizer_revision or engine.revision)
    if engine.trust_remote_code:
        files = read_tokenizer(source, True, mode)
    else:
        files = asyncio.run(read_tokenizer_without_torch(source, mode))
    folder = find_folder(settings.model, engine.revision) if engine.tokenizer else source
    model = describe_model(folder, SimArguments(), 0)
    return card_and_format(settings, templates, files, model)


def _show(title: str, text: str) -> None:
    print(f"\n{title}:\n{textwrap.indent(text.rstrip(), '    ')}")

"""Runs scripted tokens through a decoder."""

from functools import cache

from tests.support.tokenizers import EOS, small_card
from tokenbus_frontend.generation.answer import ChoiceAnswer
from tokenbus_frontend.output.decoder import OutputDecoder
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import Conversation, GenerationRequest, Message, Sampling
from tokenbus_protocol.job import Job, Scores

HEADER = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"


def scores_at(position):
    return Scores(-position - 0.5, [position % 200, position % 200 + 1], [-0.25, -position - 1.0])


class Script:
    def __init__(self, card):
        self.decoder = OutputDecoder(card)
        self.raw = self.decoder.vocabulary.raw
        self.id_of = {self.raw(token): token for token in range(self.decoder.vocabulary.size)}
        self.eos = self.id_of[EOS.encode()]

    def ids(self, *pieces):
        """Each piece as one token if there is one, and otherwise a token for each byte."""
        ids = []
        for piece in pieces:
            data = piece.encode() if isinstance(piece, str) else piece
            parts = [data] if data in self.id_of else [bytes([byte]) for byte in data]
            ids += [self.id_of[part] for part in parts]
        return ids

    def start(
        self, *, prompt=HEADER, prefill=None, job=None, logprobs=2, cover="answer", toolset=None, **sampling
    ):
        """`prompt` is a chat's rendered text, or a `Prompt`."""
        if isinstance(prompt, str):
            prompt = Prompt([0], prompt, is_chat=True)
        messages = [Message("assistant", [prefill]) if prefill else Message("user", ["Hi"])]
        conversation = Conversation(
            messages, not prefill, continue_final_message=bool(prefill), toolset=toolset
        )
        request = GenerationRequest(
            id="test",
            model=None,
            prompts=[conversation if prompt.is_chat else prompt.token_ids],
            sampling=Sampling(**sampling),
            logprobs=logprobs,
            logprobs_cover=cover,
        )
        job = Job(**{"prompt": [prompt.token_ids], "max_tokens": 10**6} | (job or {}))
        return self.decoder.choice(0, request, prompt, job)

    def run(self, ids, *, echo=None, **options):
        choice, answer = self.start(**options), ChoiceAnswer(0)
        if echo is not None:
            answer.events.append(choice.echo(echo))
        for position, token in enumerate(ids):
            choice.feed(token, scores_at(position), answer.events)
        if not choice.done:
            choice.finish("length", answer.events)
        return answer, choice

    def say(self, *pieces, **options):
        return self.run(self.ids(*pieces), **options)


@cache
def script_for(kind="byte_level", markers="several", parser=None):
    return Script(small_card(kind, markers, reasoning_parser=parser))


def raw_prompt(ids=(0,), text=None):
    return Prompt(list(ids), text, is_chat=False)


def texts(answer):
    return [event.text for event in answer.events if event.text]


def logprob_bytes(answer):
    return [entry.raw for entry in answer.logprobs]

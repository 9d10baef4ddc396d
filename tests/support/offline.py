"""Drives a request through the real parser, generation and encoder, with no bus and no sockets."""

from tokenbus_frontend.generation import Generation
from tokenbus_frontend.generation.answer import Answer
from tokenbus_frontend.request.validation import validate
from tokenbus_protocol.job import PromptReport, Scores


def made_up_scores(token, position, alternatives):
    top_ids = [token, *(other for other in range(10, 40) if other != token)][:alternatives]
    logprob = -(1 + position % 7) / 8
    return Scores(logprob, top_ids, [logprob - rank for rank in range(alternatives)])


def respond(route, model, body, groups):
    """The stream's bytes or the whole reply, if the engine gives every choice these groups of tokens."""
    call = route.parse(body)
    request = call.request
    validate(request)
    prompts = [model.prompts.build(p, add_special_tokens=request.add_special_tokens) for p in request.prompts]
    generation = Generation(request, model, prompts, close_ticket=lambda ticket: None)
    encoder = call.encoder(generation)
    if request.stream:
        parts = [encoder.begin(), *map(encoder.event, _events(generation, groups))]
        return b"".join(parts) + encoder.end(generation.usage())
    answer = Answer(generation.open_choices)
    answer.add(_events(generation, groups))
    return encoder.whole(answer, generation.usage())


def _events(generation, groups):
    for number, group in enumerate(groups or [[]], start=1):
        for ticket in generation.tickets:
            _receive(ticket, group, is_last=number >= len(groups))
            yield from generation.read(ticket)
            while generation.has_unread(ticket):
                yield from generation.read(ticket)


def _receive(ticket, tokens, is_last):
    job = ticket.job
    if ticket.report is None:
        prompt = job.prompt_token_ids()
        ticket.report = PromptReport(len(prompt))
        if job.prompt_logprobs is not None:
            scored = [made_up_scores(token, at, job.prompt_logprobs) for at, token in enumerate(prompt)]
            ticket.report.scores = [None, *scored[1:]]
    for token in tokens[: job.max_tokens - len(ticket.tokens)]:
        if job.logprobs is not None:
            ticket.scores.append(made_up_scores(token, len(ticket.tokens), job.logprobs))
        ticket.tokens.append(token)
    if is_last:
        ticket.finish = "length"

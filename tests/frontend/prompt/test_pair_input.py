"""A pair has the ids and token types that the tokenizers library gives it, however it is joined and cut."""

import itertools
from unittest.mock import Mock

import pytest
from tokenizers import Tokenizer, processors

from tests.support.rerankers import reranker_folder
from tests.support.tokenizers import card_of
from tokenbus_frontend.prompt.builder import PromptBuilder
from tokenbus_frontend.prompt.pair_input import PairBuilder
from tokenbus_worker.model_files.pair_format import read_pair_format

CLS, SEP = ("[CLS]", 101), ("[SEP]", 102)
LENGTHS = [0, 1, 4, 5, 6, 9, 12, 2000, 3000]
# The library pairs up all that it cuts off, which takes minutes. These are cut to the same tokens.
SHORTER = {2000: 20, 3000: 30}


def template(pair):
    return processors.TemplateProcessing(single="[CLS] $A [SEP]", pair=pair, special_tokens=[CLS, SEP])


def joining_by(post_processor):
    tokenizer = Tokenizer.from_file(str(reranker_folder() / "tokenizer.json"))
    tokenizer.post_processor = post_processor
    return tokenizer


@pytest.mark.parametrize("limit", [12, 13])
@pytest.mark.parametrize(
    "post_processor",
    [
        processors.BertProcessing(SEP, CLS),
        processors.RobertaProcessing(SEP, CLS),
        template("[CLS] $A [SEP] [SEP]:1 $B:1 [SEP]:1"),
    ],
    ids=["BERT", "RoBERTa", "a separator of each type"],
)
def test_a_pair_is_joined_and_cut_as_the_library_does(post_processor, limit):
    tokenizer = joining_by(post_processor)
    form = read_pair_format(tokenizer, has_token_types=True)
    builder = PairBuilder(PromptBuilder(card_of(tokenizer)), form, limit, truncates=True)
    tokenizer.enable_truncation(limit)
    for first, second in itertools.product(LENGTHS, LENGTHS):
        query, document = "cat " * first, "dog " * second
        prompt = builder.build(builder.encode_query(query, None), document, None)
        expected = tokenizer.encode("cat " * SHORTER.get(first, first), "dog " * SHORTER.get(second, second))
        assert prompt.token_ids == expected.ids, (first, second)
        assert prompt.second_text_at == (expected.type_ids.index(1) if 1 in expected.type_ids else None)


def test_most_of_a_long_document_is_never_encoded():
    tokenizer, document = joining_by(processors.BertProcessing(SEP, CLS)), "hello world " * 9_000
    watched = Mock(wraps=PromptBuilder(card_of(tokenizer)))
    builder = PairBuilder(watched, read_pair_format(tokenizer, has_token_types=True), 100, truncates=True)
    assert len(builder.build([5], document, None).token_ids) == 100
    assert sum(len(call.args[0]) for call in watched.build.call_args_list) < len(document) / 4


def test_a_model_that_takes_no_token_types_gets_none():
    form = read_pair_format(joining_by(processors.BertProcessing(SEP, CLS)), has_token_types=False)
    assert (form.between, form.second_type_at) == ([102], None)


@pytest.mark.parametrize("pair", ["[CLS] $B [SEP] $A:1 [SEP]:1", "$A [SEP] $B:1 [SEP]:1 [CLS]:2"])
def test_a_pair_that_a_job_cannot_describe_has_no_format(pair):
    assert read_pair_format(joining_by(template(pair)), has_token_types=True) is None

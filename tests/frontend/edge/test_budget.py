"""A key's budgets by the calendar, and by other frontends' pages."""

import pytest

from tokenbus_frontend.edge.budget import Budget
from tokenbus_frontend.edge.keys import Key
from tokenbus_frontend.edge.usage_book import UsageBook
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.events import Usage
from tokenbus_protocol.messages import UsagePage, Used

DAY = "2030-12-30"


@pytest.fixture
def book():
    return UsageBook("here")


@pytest.fixture
def budget(book):
    return Budget(Key("a", tokens_per_day=100, tokens_per_month=150), book)


def page(serial, tokens, **fields):
    return UsagePage("there", DAY, 0, serial, {"a": {"m": Used(1, tokens)}}, **fields)


def test_a_day_and_a_month_each_start_anew(book, budget):
    book.add("a", "m", DAY, Usage(60, 0, 40))
    with pytest.raises(ApiError, match=r"a day is spent. It starts anew at 2030-12-31T00:00:00Z"):
        budget.has_room(1, 0, DAY, 0)
    assert budget.has_room(50, 0, "2030-12-31", 0)
    with pytest.raises(ApiError, match=r"a month has 50 left.* 2031-01-01T00:00:00Z"):
        budget.has_room(51, 0, "2030-12-31", 0)
    assert budget.has_room(100, 0, "2031-01-01", 0)


def test_pages_may_be_lost_repeated_or_late(book):
    for serial, tokens in ((1, 10), (3, 30), (3, 30), (2, 20)):
        book.hear(page(serial, tokens), 0)
    assert (book.spent("a", DAY), book.spent("a", "2030-12")) == (30, 30)


def test_what_another_frontend_holds_is_waited_for_until_it_falls_silent(book, budget):
    book.hear(page(1, 0, open={"a": (10, 80)}), 0)
    assert [budget.has_room(20, 1, DAY, now) for now in (1, 60)] == [False, True]


def test_a_stored_page_holds_nothing(book, budget):
    book.hear(page(1, 0, open={"a": (10, 80)}), None)
    assert budget.has_room(100, 1, DAY, 0)

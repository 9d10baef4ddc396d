"""`tokenbus keys list`, `check`, `revoke` and `rotate`, and the fields that `add` writes."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.keys import entry, secret_of
from tokenbus.main import main
from tokenbus_frontend.edge.keys import Key, digest_of, parse_keys

OLD = digest_of(secret_of("a").encode())
A = f'[keys.a]\nsha256 = "{OLD.hex()}"  # from May\nmodels = [\n  "x",\n]\n'
TYPO = entry("b", max_concurent=1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "keys.toml"


@pytest.fixture
def keys(path, capsys):
    def run(*arguments, status=0):
        assert main(["keys", *arguments, "--api-keys", str(path)]) == status
        return capsys.readouterr()

    return run


def test_a_key_with_budgets_and_an_end_is_added_and_listed_without_its_hash(keys, path):
    budgets = ["--tokens-per-day", "5", "--tokens-per-month", "70"]
    keys("add", "a", *budgets, "--expires", "2999-01-31T18:00+01:00", "--admin")
    end = datetime(2999, 1, 31, 17, tzinfo=UTC)
    [key] = parse_keys(path.read_bytes()).values()
    assert key == Key("a", tokens_per_day=5, tokens_per_month=70, expires=end, admin=True)
    assert [line.split() for line in keys("list").out.splitlines()] == [
        ["NAME", "MODELS", "TOKENS_PER_DAY", "TOKENS_PER_MONTH", "EXPIRES", "NOTES"],
        ["a", "all", "5", "70", "2999-01-31T17:00:00Z", "admin"],
    ]


@pytest.mark.parametrize(("date", "cause"), [("2001-01-01", "in the past"), ("01/02/2999", "such as 2030")])
def test_an_end_that_is_past_or_ambiguous_makes_no_key(keys, path, date, cause):
    assert cause in keys("add", "a", "--expires", date, status=1).err
    assert not path.exists()


def test_check_names_every_mistake(keys, path):
    path.write_text(A)
    assert "is valid" in keys("check").out
    path.write_text(A + TYPO + entry("c", expires="soon"))
    mistakes = keys("check", status=1).err
    assert "key 'b': 'max_concurent'" in mistakes
    assert "key 'c': `expires`" in mistakes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_revoke_takes_out_one_entry_and_leaves_the_rest_with_its_comments_and_typos(keys, path, encoding):
    def saved(text):
        return text.replace("\n", "\r\n").encode(encoding)

    path.write_bytes(saved(A + "# Café\n" + TYPO))
    inode = path.stat().st_ino
    assert "max_concurent" in keys("revoke", "a").err
    assert (path.read_bytes(), path.stat().st_ino) == (saved("# Café\n" + TYPO), inode)


def test_rotate_lets_the_old_secret_work_only_for_the_overlap(keys, path):
    path.write_text(A + entry("b"))
    new = digest_of(keys("rotate", "a", "--overlap-seconds", "600").out.strip().encode())
    found = parse_keys(path.read_bytes())
    assert found[new] == Key("a", frozenset("x"))
    assert abs(found[OLD].expires - datetime.now(UTC) - timedelta(seconds=600)) < timedelta(seconds=60)
    assert "the old key works until" in keys("list").out
    newest = digest_of(keys("rotate", "a").out.strip().encode())
    assert path.read_text() == A.replace(OLD.hex(), newest.hex()) + entry("b")


@pytest.mark.parametrize("action", [["revoke"], ["rotate", "--overlap-seconds", "9"]])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (entry("b"), "no key of that name"),
        (A + "[keys", "not valid TOML"),
        (f'keys = {{ a = {{ sha256 = "{OLD.hex()}" }}, b = {{ sha256 = "{"0" * 64}" }} }}', "inline table"),
    ],
)
def test_an_edit_that_cannot_be_made_changes_nothing(keys, path, action, text, cause):
    path.write_text(text)
    printed = keys(*action, "a", status=1)
    assert cause in printed.err
    assert (printed.out, path.read_text()) == ("", text)

"""A program written against a release still runs. `scripts/released-names` makes the lists."""

import importlib
import inspect
import pickle
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import pytest

from tests.releases.names import find_breaks, read_names
from tests.support.releases import ROOT

LISTS = sorted(Path(__file__).parent.glob("*.txt"))
# These import vLLM, which takes many seconds and changes the process that does it.
NEED_VLLM = tuple(
    f"tokenbus_worker.engines.vllm.{name}"
    for name in ("forcing.", "recognizer", "speech_model", "tasks.speech")
)


def released(path, *, need_vllm=False):
    return {
        each: names for each, names in read_names(path).items() if each.startswith(NEED_VLLM) == need_vllm
    }


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


@pytest.fixture(params=LISTS, ids=lambda path: path.stem)
def listing(request):
    return request.param


@pytest.fixture
def moved(listing):
    """Today's path by the released one, where they differ."""
    paths = {each: importlib.import_module(each).__name__ for each in released(listing)}
    assert paths["tokenbus_frontend.errors"] == "tokenbus_frontend.request.errors"
    return {old: new for old, new in paths.items() if old != new}


def test_every_released_module_name_member_and_argument_still_works(listing):
    assert list(find_breaks(released(listing))) == []


def test_so_do_those_that_import_vllm(listing):
    program = (
        "import sys; from tests.releases.test_imports import *\n"
        "sys.exit('\\n'.join(find_breaks(released(Path(sys.argv[1]), need_vllm=True))) or 0)"
    )
    python("-c", program, listing)


def test_an_old_path_gives_the_very_same_module_however_it_is_imported(moved):
    for old, new in moved.items():
        package, _, name = old.rpartition(".")
        seen = {}
        exec(f"import {old}; dotted = {old}; import {old} as named; from {package} import {name}", seen)
        module = importlib.import_module(new)
        assert seen["dotted"] is seen["named"] is seen[name] is module, old
        assert module.__spec__.name == new


def test_an_old_path_works_as_the_first_import_of_a_program(moved):
    # Forgetting our modules is as good as a new interpreter, which would import every library again.
    program = """import sys
for old in sys.argv[1:]:
    exec(f"import {old}; {old}", {})
    for name in [name for name in sys.modules if name.startswith("tokenbus")]:
        del sys.modules[name]
"""
    python("-c", program, *moved)


def test_a_patch_at_an_old_path_reaches_todays_code(listing, moved):
    for old, names in released(listing).items():
        for name in names if old in moved else ():
            with mock.patch(f"{old}.{name}", mock.sentinel.patched):
                assert getattr(sys.modules[moved[old]], name) is mock.sentinel.patched


def test_a_pickle_finds_every_class_by_its_old_path(listing):
    for old, names in released(listing).items():
        module = importlib.import_module(old)
        for name in names:
            if inspect.isclass(value := getattr(module, name)):
                assert pickle.loads(f"c{old}\n{name}\n.".encode()) is value


def test_objects_that_the_release_pickled_load_as_todays(versions):
    program = """import pickle, sys
from tokenbus_frontend.request import Sampling
from tokenbus_protocol.settings import BusSettings
made = [Sampling(temperature=0.5, stop=["x"]), BusSettings(namespace="blue")]
"""
    dumped = subprocess.check_output(
        [*versions["old"].python, "-c", program + "pickle.dump(made, sys.stdout.buffer)"]
    )
    today = {}
    exec(program, today)
    assert b"tokenbus_protocol.settings" in dumped
    assert pickle.loads(dumped) == today["made"]


@pytest.mark.parametrize("path", ["tokenbus.up.reaper", "tokenbus_worker.engines.vllm.reaper"])
def test_a_reaper_still_runs_as_a_program_and_ends_with_its_input(path):
    python("-m", path)


def test_the_command_and_the_tokenizer_reader_still_run_as_programs(tmp_path):
    assert b"frontend" in python("-m", "tokenbus", "--help")
    assert bytes(tmp_path) in python("-m", "tokenbus_worker.model_files.tokenizer", tmp_path)


@pytest.mark.parametrize(
    ("entry", "is_kept"),
    [
        ("Reader(path); path; read(size, whole=)", True),
        ("Reader(path, strict=); read(size, whole)", True),
        ("Writer(path)", False),
        ("Reader()", False),
        ("Reader(file)", False),
        ("Reader(path, strict=, mode=)", False),
        ("Reader(path, **options)", False),
        ("Reader(path); file", False),
        ("Reader(path); read(whole, size)", False),
        ("Reader(path); read(size=)", False),
        ("Reader(path); async read(size)", False),
    ],
)
def test_the_check_tells_a_break_from_an_addition(monkeypatch, entry, is_kept):
    class Reader:
        def __init__(self, path, strict=False, *, mode="r"):
            self.path = path

        def read(self, size, whole=False):
            pass

    module = types.ModuleType("tokenbus.example")
    module.Reader, module.__file__ = Reader, __file__
    Reader.__module__ = Reader.__init__.__module__ = Reader.read.__module__ = module.__name__
    monkeypatch.setitem(sys.modules, module.__name__, module)
    breaks = list(find_breaks({module.__name__: {entry.partition("(")[0]: entry.split("; ")}}))
    assert (not breaks) == is_kept, breaks

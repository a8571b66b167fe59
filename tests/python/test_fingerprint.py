"""A function's fingerprint changes with whatever can change its results, and with nothing else."""

import ast
import importlib
import itertools
import linecache
import os
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

import wavefeed
from wavefeed._fingerprint import fingerprint, state_of

HELPERS = '''
import numpy as np

FLOOR = 1e-5
UNUSED = 7
WINDOW = np.hanning(8)

def level(x, power=2):
    """The level."""
    return max(FLOOR, (WINDOW * x).sum() ** power)

def late(x):
    return x + 100

def later(x):
    return x + 200

def never_called(x):
    return x + 300

class Base:
    gain = 3
    def scaled(self, x):
        return self.gain * x
'''

MAIN = '''
import abc, argparse, collections, dataclasses, datetime, decimal, enum, fractions, functools
import logging, operator, re, threading, typing
from math import sin as wave
from pathlib import Path

import numpy as np

import helpers
from helpers import Base

HERE = Path(__file__).parent
LOG, LOCK = logging.getLogger(__name__), threading.Lock()
WORDS = {"north", "river", "seven", ("yellow", 1), frozenset({"a", "b"})}
PATTERN = re.compile("[a-z]+", re.IGNORECASE)
TABLE = {"a": [1, 2.5, None], "b": b"x"}
TABLE["itself"] = TABLE
COUNTS = collections.defaultdict(int, k=1)
ODDS = [datetime.timedelta(days=1), decimal.Decimal("1.5"), fractions.Fraction(1, 3)]
ODDS += [operator.itemgetter(1), np.float32(0.5), np.dtype("int16"), np.abs, Path("a/b")]
OPTIONS = argparse.Namespace(rate=16000, task=0)
double, triple = (lambda x: x * 2), (lambda x: x * 3)

class Mode(enum.Enum):
    FAST = "fast"
    SLOW = "slow"
    def speed(self):
        return 11

@dataclasses.dataclass(frozen=True)
class Settings:
    bands: int = 40
    names: list[str] = dataclasses.field(default_factory=list)

class Span(typing.NamedTuple):
    start: float
    end: float = 9.0

class Scaler(Base, abc.ABC, typing.Generic[typing.AnyStr]):
    __slots__ = ("offset",)
    def __init__(self, offset):
        super().__init__()
        self.offset = offset
    @property
    def twice(self):
        return 2 * self.offset
    @staticmethod
    def unit():
        return 12

def adder(amount):
    def add(x):
        return x + amount
    return add

def logged(function):
    @functools.wraps(function)
    def wrapper(x):
        return function(x) + 13
    return wrapper

@logged
@functools.cache
def cached(x):
    return x + 14

@functools.singledispatch
def shown(x):
    return "any"

shown.register(int, lambda x: "integer")

def even(n):
    return n == 0 or odd(n - 1)

def odd(n):
    return n != 0 and even(n - 1)

SETTINGS, SCALER, MODE = Settings(bands=80), Scaler(4), Mode.FAST
first, second = adder(5), adder(6)
cubed = functools.partial(helpers.level, power=3)
STEPS = {even, odd}

def f(x, shift=15, *, scale=16):
    """Uses everything."""
    import helpers as again
    from helpers import late
    import tools.text
    import a_library_that_is_not_installed

    with LOCK:
        LOG.info(f"{x!r:>{scale}} and {shift}")  # A comment.
    try:
        values = [helpers.level(v) for v in (first(x), second(x), cubed(x), cached(x), wave(x))]
    except ValueError:
        values = [late(x), (lambda: again.later(x))(), tools.text.clean(x), double(x), shown(x)]
    known = x in {"p", "q", "r"} or even(x) or Path(__file__)
    constants = WORDS, PATTERN, TABLE, COUNTS, ODDS, OPTIONS.rate, STEPS
    return values, known, constants, SETTINGS, SCALER, MODE, Span(0.0), np.mean(x)
'''

PROJECT = {
    "main.py": MAIN,
    "helpers.py": HELPERS,
    "tools/__init__.py": "",
    "tools/text.py": "from .case import lower\ndef clean(x):\n    return lower(x)\n",
    "tools/case.py": "def lower(x):\n    return x.lower()\n",
}
PRINT = """
from wavefeed._fingerprint import fingerprint
print(fingerprint(f, {}, files=[], version=None))
"""


def of(target, arguments=None, files=(), version=None):
    return fingerprint(target, arguments or {}, files=files, version=version)


def edited(old, new):
    assert sum(text.count(old) for text in PROJECT.values()) == 1, old
    return {name: text.replace(old, new) for name, text in PROJECT.items()}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes files, or the text of main.py, to a new folder, and imports main.py from there."""
    numbers = itertools.count()

    def forget():
        for name in ["main", "helpers", "tools", "tools.text", "tools.case"]:
            sys.modules.pop(name, None)

    def load(files, under="project"):
        folder = tmp_path / str(next(numbers)) / under
        for name, text in ({"main.py": files} if isinstance(files, str) else files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text))
        forget()
        monkeypatch.syspath_prepend(folder)
        return importlib.import_module("main")

    yield load
    forget()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("np.mean(x)", "np.median(x)"),
        ('"p", "q"', '"p", "z"'),
        ("shift=15", "shift=15.0"),
        ("scale=16", "scale=17"),
        ("{x!r:", "{x!s:"),
        ("sin as", "cos as"),
        ("1e-5", "1e-6"),
        ("hanning", "hamming"),
        ("power=2", "power=1"),
        ("power=3", "power=4"),
        ("x + 100", "x + 101"),
        ("x + 200", "x + 201"),
        ("x.lower()", "x.upper()"),
        ("gain = 3", "gain = 4"),
        ("self.gain * x", "self.gain + x"),
        ('"yellow", 1', '"yellow", True'),
        ("[a-z]+", "[a-y]+"),
        ("re.IGNORECASE", "re.ASCII"),
        ("2.5", "2.6"),
        ("defaultdict(int", "defaultdict(float"),
        ("days=1", "days=2"),
        ('"1.5"', '"1.6"'),
        ("Fraction(1, 3)", "Fraction(1, 4)"),
        ("itemgetter(1)", "itemgetter(2)"),
        ("float32", "float64"),
        ("int16", "int32"),
        ("np.abs", "np.sign"),
        ("a/b", "a/c"),
        ("16000", "8000"),
        ("x * 2", "x * 4"),
        ("double, triple =", "triple, double ="),
        ("Mode.FAST", "Mode.SLOW"),
        ('"slow"', '"slower"'),
        ("return 11", "return 10"),
        ("bands=80", "bands=81"),
        ("int = 40", "int = 41"),
        ("default_factory=list", "default_factory=tuple"),
        ("= 9.0", "= 8.0"),
        ("Scaler(4)", "Scaler(5)"),
        ("2 * self.offset", "3 * self.offset"),
        ("return 12", "return 10"),
        ("adder(5), adder(6)", "adder(6), adder(5)"),
        ("+ 13", "+ 10"),
        ("+ 14", "+ 10"),
        ('"integer"', '"whole"'),
        ("n != 0", "n > 0"),
    ],
)
def test_an_edit_that_can_change_results_counts(load, old, new):
    assert of(load(PROJECT).f) != of(load(edited(old, new)).f)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# A comment.", "\n\n    # Another."),
        ('"""Uses everything."""', ""),
        ("The level.", "Other words."),
        ("def late(x):", "def late(\n    x: float,\n) -> float:\n    'New.'"),
        ("max(FLOOR, (", "max(\n        (FLOOR),\n        ("),
        ("1e-5", "0.00001"),
        ('"north", "river"', "'river', 'north'"),
        ("UNUSED = 7", "UNUSED = open(__file__).close"),
        ("x + 300", "x + 301"),
        ("x * 3", "x * 4"),
        ("task=0", "task=1"),
    ],
)
def test_an_edit_that_cannot_change_results_costs_nothing(load, old, new):
    assert of(load(PROJECT).f) == of(load(edited(old, new)).f)


def test_installing_the_users_package_costs_nothing(load):
    source = "def g(): return 1\ndef f(): return g()"
    installed = of(load(source, under="site-packages").f)
    assert installed == of(load(source).f)
    assert installed != of(load(source.replace("1", "2"), under="site-packages").f)


def test_a_librarys_code_does_not_count(load):
    def with_library(result):
        load({"main.py": "", "helpers.py": f"def g(): return {result}"}, under="site-packages")
        return of(load("from helpers import g\ndef f(): return g()").f)

    assert with_library(1) == with_library(2)


def test_a_script_has_its_modules_fingerprint_with_any_hash_seed(load, python):
    main = load(PROJECT | {"script.py": MAIN + PRINT})
    script = Path(main.__file__).with_name("script.py")
    for seed in "123":
        printed = python(script, env=os.environ | {"PYTHONHASHSEED": seed}).stdout
        assert printed.strip() == of(main.f)


def test_a_notebooks_cell_has_its_modules_fingerprint(load, monkeypatch):
    main = load(PROJECT)
    monkeypatch.setitem(linecache.cache, "<cell 1>", (0, None, MAIN.splitlines(True), "<cell 1>"))
    names = {"__name__": "__main__", "__file__": "notebook"}
    for statement in ast.parse(MAIN).body:
        exec(compile(ast.Module([statement], []), "<cell 1>", "exec"), names)
    assert of(names["f"]) == of(main.f)


def test_code_without_source_is_fingerprinted(load):
    def typed(old="", new=""):
        names = {"__name__": "__main__", "__file__": "none"}
        exec(compile(MAIN.replace(old, new), "<stdin>", "exec"), names)
        return of(names["f"])

    load(PROJECT)
    assert typed() == typed("# A comment.", "\n\n") == typed("Uses everything", "Other")
    edits = [("np.mean", "np.std"), ('"q"', '"z"'), ("+ 14", "+ 15"), ("ValueError", "KeyError")]
    assert len({typed(), *(typed(*edit) for edit in edits)}) == 1 + len(edits)


def test_an_edit_after_the_import_is_not_mistaken_for_the_running_code(load):
    old, new = "def f(x):\n    return x + 1\n", "def f(x):\n    return x + 2\n"
    seen, unseen, moved = load(old), load(old), load(old)
    before = of(seen.f)
    for module, text in [(seen, new), (unseen, new), (moved, "# A comment.\n" + old)]:
        Path(module.__file__).write_text(text)
    assert of(seen.f) == of(moved.f) == before
    assert of(unseen.f) != of(load(new).f)


def test_the_decorator_keeps_the_source_that_was_imported(load):
    source = "import helpers, wavefeed\n@wavefeed.function\ndef f(x): return helpers.late(x)"
    expected = of(load({"main.py": source, "helpers.py": HELPERS}).f.__wrapped__)
    main = load({"main.py": source, "helpers.py": HELPERS})
    for module in (main, main.helpers):
        Path(module.__file__).write_text("")
    assert of(main.f.__wrapped__) == expected


def test_a_decorated_helper_counts_as_it_would_in_sql(load, tmp_path):
    source = f"""
        import wavefeed
        @wavefeed.function(files=["{tmp_path}/weights"], ignore=["device"])
        class Model:
            def __init__(self, size, device): self.size = size
            def __call__(self, x): return x + 1
        @wavefeed.function(version=7)
        def pinned(x): return x + 2
        model = Model("small", "cpu")
        @wavefeed.function
        def f(x): return model(x) + pinned(x) + (x and f(x - 1))
    """

    def after(old="", new=""):
        return of(load(source.replace(old, new)).f.__wrapped__)

    (tmp_path / "weights").write_text("one")
    main = load(source)
    assert main.f(0) == 3
    before = of(main.f.__wrapped__)
    assert before == after() == after("cpu", "cuda") == after("x + 2", "2 + x")
    assert before not in (after("x + 1", "x + 9"), after("small", "large"), after("n=7", "n=8"))
    (tmp_path / "weights").write_text("two")
    assert after() != before


def test_a_constant_that_is_set_at_run_time_counts(load):
    main = load(PROJECT)
    before = of(main.f)
    main.helpers.WINDOW[3] = 0
    assert of(main.f) != before


def test_counters_and_logs_do_not_count(load):
    main = load("""
        calls, seen, by_id = 0, [], {}
        def f(x):
            global calls
            calls += 1
            seen.append(x)
            by_id[id(x)] = x
    """)
    before = of(main.f)
    main.f(sys.stdout)
    assert main.calls == 1
    assert of(main.f) == before


def test_a_cache_counts_unless_a_build_filled_it(load):
    main = load("""
        squares = {}
        def f(x):
            return squares.setdefault(x, x * x)
    """)
    before = of(main.f)
    for x in (2, 3):
        with state_of(main.f, main.f).recording(before):
            main.f(x)
        assert of(main.f) == before
    main.squares[2] = 5
    assert of(main.f) != before


def test_the_users_code_is_found_behind_a_librarys_decorator(load):
    source = """
        import contextlib, numpy, torch
        WEIGHTS = torch.full((2,), 0.5, dtype=torch.bfloat16)
        @torch.no_grad()
        def g(x): return WEIGHTS * x + 1
        @contextlib.contextmanager
        def h(): yield 2
        @numpy.vectorize
        def k(x): return x + 3
        def f(x): return g(x), h(), k(x)
    """
    edits = [("", ""), ("0.5", "0.25"), ("+ 1", "+ 9"), ("yield 2", "yield 9"), ("+ 3", "+ 9")]
    assert len({of(load(source.replace(*edit)).f) for edit in edits}) == len(edits)
    assert of(load(source).f) == of(load(source).f)


@pytest.mark.parametrize(
    ("setup", "body", "culprit"),
    [
        ("import torch; model = torch.nn.Linear(2, 2)", "return model(x)", "`model`"),
        ("import sys; state = {'log': sys.stdout}", "return state[x]", "`state`"),
        ("import numpy; rng = numpy.random.default_rng()", "return rng.random()", "`rng.random`"),
        ("numbers = iter([1])\ndef g(): return next(numbers)", "return g()", "`g` -> `numbers`"),
        ("import helpers", "return getattr(helpers, x)", "`helpers`"),
        ("import helpers", "return helpers.__dict__[x]", "`helpers.__dict__`"),
        ("", "import helpers; return vars(helpers)[x]", "`helpers`"),
        ("", "return eval(x)", "`eval`"),
        ("", "return globals()[x]", "`globals`"),
        ("from importlib import import_module", "return import_module(x)", "`import_module`"),
        ("import sys", "return sys.modules[x]", "`sys.modules`"),
        ("", "import sys; sys.path.append(x); import hidden", "`sys.path.append`"),
        ("class Base: pass", "return Base.__subclasses__()", "`__subclasses__`"),
    ],
)
def test_what_cannot_be_fingerprinted_asks_for_a_version(load, setup, body, culprit):
    main = load({"main.py": f"{setup}\ndef f(x):\n    {body}", "helpers.py": ""})
    with pytest.raises(wavefeed.Error, match="version=") as error:
        of(main.f)
    assert f"`f`: {culprit}" in str(error.value)
    assert of(main.f, version=1) != of(main.f, version=2)


def test_a_version_replaces_only_the_code(load, tmp_path):
    one, other = (load(f"class F:\n    def __call__(self): return {n}").F for n in (1, 2))
    assert of(one) != of(other)
    assert of(one, {"a": 1, "b": 2}, version="1") == of(other, {"b": 2, "a": 1}, version="1")
    assert of(one, {"a": 1}, version="1") != of(one, {"a": 2}, version="1")
    assert of(one, files=[__file__], version="1") != of(one, version="1")
    with pytest.raises(wavefeed.Error, match=r"ignore=\('log',\)"):
        of(one, {"log": sys.stdout}, version="1")


def test_files_count_by_content_and_not_by_location(load, tmp_path):
    def of_folder(folder):
        main = load(f"import pathlib\nA = pathlib.Path('{folder}/a')\ndef f(): return A")
        return of(main.f, {"model": str(folder)}, [folder])

    here, there = tmp_path / "here", tmp_path / "there"
    (here / "inner").mkdir(parents=True)
    (here / "inner/a").write_text("weights")
    (here / "inner/loop").symlink_to("..")
    shutil.copytree(here, there, symlinks=True)
    (there / "__pycache__").mkdir()
    assert of_folder(here) == of_folder(there)
    (there / "inner/a").write_text("Weights")
    assert of_folder(here) != of_folder(there)
    before = of_folder(here)
    (here / "inner/a").rename(here / "inner/b")
    assert of_folder(here) != before
    with pytest.raises(wavefeed.Error, match=r"files=.*missing"):
        of_folder(tmp_path / "missing")


def test_a_long_chain_of_helpers_is_followed_to_its_end(load):
    chain = "".join(f"def f{n}(): return f{n + 1}()\n" for n in range(1000))
    assert of(load(chain + "f1000 = int").f0) != of(load(chain + "f1000 = str").f0)

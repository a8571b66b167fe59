"""A second build in one process stores what a fresh process would compute."""

import textwrap

import pytest

import wavefeed

START = """
import dataclasses, functools, pathlib, types, numpy, wavefeed
from wavefeed import function
K, reads = 1.0, []

def read(path="w.txt"):
    reads.append(path)
    return float(pathlib.Path(path).read_text()) * K

@function(files=lambda given: [given["path"]], ignore=["device"])
class Inner:
    def __init__(self, path="w.txt", device="cpu"): self.k = read(path)
    def __call__(self, x: str) -> float: return self.k
"""
F = "\n@function(files=['w.txt'])\ndef f(x: str) -> float:\n    "
CASES = {
    "functools": "load = functools.cache(read)" + F + "return load()",
    "dict": "C = {}" + F + "if 0 not in C: C[0] = read()\n    return C[0]",
    "list": "C = []" + F + "if not C: C.append(read())\n    return C[0]",
    "global": "m = None" + F + "global m\n    m = m or (read(), iter([]))\n    return m[0]",
    "attribute": "C = types.SimpleNamespace(k=None)" + F + "C.k = C.k or read()\n    return C.k",
    "class attribute": "class C: k = None" + F + "C.k = C.k or read()\n    return C.k",
    "function attribute": F + "f.k = getattr(f, 'k', None) or read()\n    return f.k",
    "inner model": "inner = Inner()\n@function\ndef f(x: str) -> float: return inner(x)",
    "constructed": """
        @function(files=["w.txt"])
        class F:
            def __init__(self): self.inner = Inner()
            def __call__(self, x: str) -> float: return self.inner(x)
        f = F()
    """,
    "subclass": "@function(name='f')\nclass Sub(Inner): pass\nf = Sub(device=iter([]))",
    "dataclass": """
        @function(files=lambda given: given["paths"])
        @dataclasses.dataclass
        class F:
            paths: list = dataclasses.field(default_factory=lambda: ["w.txt"])
            def __post_init__(self): self.k = read(self.paths[0])
            def __call__(self, x: str) -> float: return self.k
        f = F()
    """,
}


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Runs source code after `START`, and gives its live globals."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "w.txt").write_text("1")

    def define(source):
        (tmp_path / "mine.py").write_text(START + textwrap.dedent(source))
        names = {"__name__": "mine"}
        exec(compile((tmp_path / "mine.py").read_text(), str(tmp_path / "mine.py"), "exec"), names)
        return names

    return define


@pytest.fixture
def build(manifest):
    """Gives whether anything was computed, and the distinct values."""

    def build(function):
        sql = "SELECT id, f(id) AS v FROM manifest"
        report = wavefeed.build(manifest, "d", sql=sql, functions=[function], progress=False)
        values = wavefeed.open("d").sql("SELECT v FROM clips")["v"].to_pylist()
        return report["computed"] > 0, set(values)

    return build


@pytest.mark.parametrize("case", CASES)
def test_what_a_build_loaded_follows_files_and_constants(define, build, tmp_path, case):
    names = define(CASES[case])
    assert build(names["f"]) == (True, {1})
    assert build(names["f"]) == (False, {1})
    assert len(names["reads"]) == 1
    (tmp_path / "w.txt").write_text("2")
    assert build(names["f"]) == (True, {2})
    names["K"] = 3.0
    assert build(names["f"]) == (True, {6})
    assert build(define("K = 3.0\n" + textwrap.dedent(CASES[case]))["f"]) == (False, {6})


@pytest.mark.parametrize("case", ["functools", "dict", "global"])
def test_a_version_does_not_hide_a_cache(define, build, tmp_path, case):
    f = define(CASES[case].replace("files=", "version=1, files="))["f"]
    assert build(f) == (True, {1})
    (tmp_path / "w.txt").write_text("2")
    assert build(f) == (True, {2})


@pytest.mark.parametrize("case", ["functools", "inner model", "subclass"])
def test_what_was_loaded_by_hand_is_loaded_again(define, build, tmp_path, case):
    f = define(CASES[case])["f"]
    assert f("") == 1
    (tmp_path / "w.txt").write_text("2")
    assert build(f) == (True, {2})


@pytest.mark.parametrize(
    "source",
    [
        CASES["constructed"].replace('(files=["w.txt"])', ""),
        "class Sub(Inner): pass\n@function\ndef f(x: str) -> float: return Sub()(x)",
        "@function\nclass F(Inner):\n    def __init__(self): super().__init__('w.txt')\nf = F()",
    ],
)
def test_files_that_cannot_be_known_are_asked_for(define, build, source):
    with pytest.raises(wavefeed.Error, match=r"files=.*version="):
        build(define(source)["f"])


def test_a_version_belongs_to_its_class_and_counts_in_subclasses(define, build):
    source = (
        "@function(name='f', version={})\nclass {}:\n def __call__(s, x: str) -> int: return {}"
    )
    assert build(define(source.format(1, "A", 1))["A"]) == (True, {1})
    assert build(define(source.format(1, "B", 2))["B"]) == (True, {2})
    source += "\n@function(version=1)\nclass F(A): pass"
    for n in (3, 4):
        assert build(define(source.format(n, "A", n))["F"]) == (True, {n})


@pytest.mark.parametrize(
    "source",
    [
        "@function\ndef f(x: str) -> float: return f.K",
        "@function\nclass f:\n    def __call__(self, x: str) -> float: return f.K",
        "@function\nclass f:\n    def __call__(self, x: str) -> float: return self.K",
    ],
)
def test_an_attribute_of_a_decorated_object_counts(define, build, source):
    f = define(source)["f"]
    for f.K in (1.0, 2.0):
        assert build(f) == (True, {f.K})

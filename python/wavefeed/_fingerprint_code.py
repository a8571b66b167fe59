"""Describes one function's running code, in a form that leaves out comments and formatting.

The syntax tree is preferred, because it is the same in every version of Python. A source file is
trusted only if it compiles to the running bytecode. Otherwise, as in a REPL or after an edit of the
file, the bytecode itself is described.
"""

import __future__

import ast
import dis
import inspect
import linecache
import sys
import tokenize
import warnings
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_CALLING_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)
_IGNORED_FIELDS = {"ctx", "kind", "type_comment"}

# Each text that a source file has had when it was read, the latest last.
_texts: dict[str, dict[str, None]] = {}


@dataclass(frozen=True)
class Code:
    description: str
    # Variables that the function only updates, as in `calls += 1` or `seen[key] = value`.
    write_only: frozenset[str]


def describe(function: FunctionType) -> Code:
    """Leaves out defaults and decorators, whose effects are read from the live objects."""
    code = function.__code__
    for text in reversed(read_source(code.co_filename)):
        if node := _definition(text, code):
            given = node.args
            names: list[list[Any]] = [
                given.posonlyargs,
                given.args,
                [given.vararg],
                given.kwonlyargs,
                [given.kwarg],
            ]
            parameters = [[each.arg for each in group if each] for group in names]
            tree = (type(node).__name__, parameters, _syntax(node.body))
            return Code(ascii(tree), _write_only(node))
    return Code(ascii((sys.implementation.cache_tag, _bytecode(code))), frozenset())


def read_source(filename: str) -> list[str]:
    """Reads a file or a notebook's cell, and gives every text that it has had in this process."""
    try:
        with tokenize.open(filename) as file:
            text = file.read()
    except (OSError, SyntaxError, ValueError):
        text = "".join(linecache.getlines(filename))
    texts = _texts.setdefault(filename, {})
    texts[text] = None
    return list(texts)


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of all functions, classes and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def instructions(code: CodeType) -> list[dis.Instruction]:
    """The instructions, without those that depend on where lines break."""
    padding = {"EXTENDED_ARG", "NOP", "NOT_TAKEN"}
    return [each for each in dis.get_instructions(code) if each.opname not in padding]


def _definition(text: str, code: CodeType) -> Definition | None:
    """The definition in the text that compiles to this code."""
    running = _bytecode(code)
    future = code.co_flags & __future__.annotations.compiler_flag
    # A notebook compiles each statement of a cell separately, which can change the bytecode.
    for separately in (False, True):
        found = _compile(text, future, separately, code.co_name == "<lambda>").get(code.co_name, [])
        for compiled, node in sorted(
            found, key=lambda f: f[0].co_firstlineno != code.co_firstlineno
        ):
            if _bytecode(compiled) == running:
                return node
    return None


@lru_cache(maxsize=64)
def _compile(
    text: str, flags: int, separately: bool, lambdas: bool
) -> dict[str, list[tuple[CodeType, Definition]]]:
    """The text's lambdas, or else its other functions, by name. Nothing is executed."""
    found: dict[str, list[tuple[CodeType, Definition]]] = {}
    with warnings.catch_warnings(), suppress(SyntaxError, ValueError):
        warnings.simplefilter("ignore")
        tree = ast.parse(text)
        nodes: dict[tuple[str, int], Definition] = {}
        for node in ast.walk(tree):
            if lambdas and isinstance(node, ast.Lambda):
                # Lambdas can share a line, so each gets a line number of its own.
                node.lineno = node.end_lineno = len(text) + len(nodes)
                node.col_offset = node.end_col_offset = 0
                nodes["<lambda>", node.lineno] = node
            elif not lambdas and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
                nodes[node.name, first] = node
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        for unit in [ast.Module([each], []) for each in tree.body] if separately else [tree]:
            for code in nested(compile(unit, "", "exec", flags, dont_inherit=True)):
                if match := nodes.get((code.co_name, code.co_firstlineno)):
                    found.setdefault(code.co_name, []).append((code, match))
    return found


def _syntax(node: Any) -> Any:
    """A syntax tree as nested tuples. Empty fields are left out, since versions add fields."""
    if isinstance(node, list):
        return [_syntax(each) for each in node if not _does_nothing(each)]
    if isinstance(node, ast.Constant):
        return _constant(node.value)
    if isinstance(node, ast.JoinedStr):
        # Versions of Python split the literal text of an f-string differently.
        parts: list[Any] = [""]
        for part in node.values:
            if isinstance(part, ast.Constant):
                parts[-1] += part.value
            else:
                parts += [_syntax(part), ""]
        return ("JoinedStr", parts)
    if isinstance(node, ast.AST):
        fields = [(k, _syntax(v)) for k, v in ast.iter_fields(node) if k not in _IGNORED_FIELDS]
        return (type(node).__name__, sorted(f for f in fields if f[1] not in (None, [])))
    return node


def _does_nothing(node: object) -> bool:
    """True of `pass` and docstrings."""
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or isinstance(node, ast.Pass)


def _write_only(definition: Definition) -> frozenset[str]:
    uses: Counter[str] = Counter()
    for node in ast.walk(definition):
        if isinstance(node, ast.Name):
            uses[node.id] += 1
        elif isinstance(node, ast.AugAssign | ast.Assign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                variable = target.value if isinstance(target, ast.Subscript) else target
                if isinstance(variable, ast.Name):
                    uses[variable.id] -= 1
    return frozenset(name for name, count in uses.items() if count == 0)


def _bytecode(code: CodeType) -> object:
    """The code without its line numbers, file name and docstring."""
    steps = instructions(code)
    offsets = [step.offset for step in steps]

    def argument(step: dis.Instruction) -> object:
        if step.opcode in dis.hasconst:
            return _constant(code.co_consts[step.arg or 0])
        return bisect_left(offsets, step.argval) if step.opcode in _JUMPS else step.arg

    handlers = [
        ([bisect_left(offsets, at) for at in (each.start, each.end, each.target)], each.depth)
        for each in getattr(dis.Bytecode(code), "exception_entries", [])
    ]
    return (
        [(step.opname, argument(step)) for step in steps],
        handlers,
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        code.co_flags & _CALLING_FLAGS,
    )


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return _bytecode(value)
    if isinstance(value, tuple):
        return ("tuple", [_constant(each) for each in value])
    if isinstance(value, frozenset):
        return ("frozenset", sorted(ascii(_constant(each)) for each in value))
    return (type(value).__name__, hex(value) if type(value) is int else ascii(value))

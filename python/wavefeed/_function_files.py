"""Loads the files that the command's `--functions` names."""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from wavefeed._functions import Function, FunctionClass, Prepared, describe, prepare
from wavefeed._wavefeed import Error


def load(files: list[str | os.PathLike[str]]) -> list[Prepared]:
    """Prepares the functions of these files. An exception's text is the whole message."""
    found: list[Function | FunctionClass] = []
    for path in map(Path, files):
        own = _functions_in(_run(path))
        if not own:
            raise Error(f"{path} has nothing that @wavefeed.function decorates")
        found += [it for it in own if it not in found]
    return prepare(found)


def _run(path: Path) -> ModuleType:
    """Imports a file. As for a script, it can import the modules beside it."""
    if not path.is_file():
        raise Error(f"--functions: there is no file {path}")
    path = path.resolve()
    known = sys.modules.get(path.stem)
    if known is not None and getattr(known, "__file__", None) == str(path):
        return known
    name = path.stem
    while name in sys.modules:
        name += "_"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        # A cached .pyc file would miss an edit that keeps the file's size and second.
        exec(loader.source_to_code(path.read_bytes(), str(path)), vars(module))
    except (Exception, SystemExit) as error:
        raise Error(f"{path} failed: {describe(error)}") from None
    return module


def _functions_in(module: ModuleType) -> list[Function | FunctionClass]:
    """The module's list `functions`, or else its functions, its bound models, and each class that
    it defines and does not bind."""
    listed = vars(module).get("functions")
    if isinstance(listed, list | tuple):
        return list(listed)
    values = vars(module).values()
    bound = list(dict.fromkeys(it for it in values if isinstance(it, Function)))
    unbound = [
        it
        for it in values
        if isinstance(it, FunctionClass)
        and it.__module__ == module.__name__
        and all(other.__wrapped__ is not it.__wrapped__ for other in bound)
    ]
    return [*bound, *unbound]

"""The fingerprint of a user's function, which is part of the key of each cell that it computes."""

import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from wavefeed._fingerprint_code import read_source
from wavefeed._fingerprint_names import is_installed
from wavefeed._fingerprint_state import State
from wavefeed._fingerprint_values import Hasher, Opaque, StateFinder, UnknownFiles
from wavefeed._wavefeed import Error

Paths = Sequence[str | os.PathLike[str]]

# What tools leave in a folder without changing what the folder holds.
_CLUTTER = {".DS_Store", ".cache", ".git", ".ipynb_checkpoints", "__pycache__"}


def fingerprint(
    target: Any, arguments: Mapping[str, Any], *, files: Paths, version: str | int | None
) -> str:
    """A hash of everything that decides a function's results, other than its SQL arguments.

    Args:
        target: The undecorated function or class.
        arguments: The constructor's bound arguments.
        files: Files and folders, which count by their content and not by their location.
        version: If given, it replaces the hash of the code and of what the code uses.

    Raises:
        Error: Something that the results depend on cannot be fingerprinted.
    """
    name = getattr(target, "__name__", repr(target))
    try:
        code = _code(target, files) if version is None else f"{name} version {version}"
    except OSError as error:
        raise Error(f"cannot read the files= of a function that `{name}` calls: {error}") from None
    except UnknownFiles as unknown:
        raise Error(
            f"cannot fingerprint `{name}`: {unknown}. List that model's files in the files= of "
            f"`{name}`, or give `{name}` a version= that you raise whenever the results change"
        ) from None
    except Opaque as opaque:
        raise Error(
            f"cannot fingerprint `{name}`: {opaque}. Give it a version, as in "
            "@wavefeed.function(version=1), and raise the version whenever its results change"
        ) from None
    hasher = Hasher(target, files)
    hasher.add(code)
    for key in sorted(arguments):
        try:
            hasher.add((key, arguments[key]), key)
        except Opaque as opaque:
            raise Error(
                f"cannot fingerprint an argument of `{name}`: {opaque}. Pass a path instead and "
                f"list it in files=, or leave the argument out with ignore=({key!r},) and give a "
                "version= that you raise whenever the results change"
            ) from None
    try:
        hasher.add(contents(files))
    except OSError as error:
        raise Error(f"cannot read the files= of `{name}`: {error}") from None
    return hasher.digest()


def state_of(target: Any, value: object) -> State:
    """The caches, variables and models that `value` reaches. The target's package is the user's."""
    finder = StateFinder(target, ())
    finder.add(value)
    return finder.state


def remember_sources() -> None:
    """Reads the user's imported modules, before an edit can replace the running source."""
    for module in list(sys.modules.values()):
        # Reading an attribute of another type of module can make that module load itself.
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and file.endswith(".py") and not is_installed(file):
            read_source(file)


def contents(files: Paths) -> list[object]:
    return [_content(Path(file).expanduser()) for file in files]


def _code(target: Any, files: Paths) -> str:
    hasher = Hasher(target, files)
    hasher.add(target)
    return hasher.digest()


def _content(path: Path, parents: tuple[Path, ...] = ()) -> object:
    """A file's hash, or the names and contents of a folder's entries. Links are followed."""
    if path.is_dir():
        if (real := path.resolve()) in parents:
            return parents[::-1].index(real)
        names = sorted({entry.name for entry in path.iterdir()} - _CLUTTER)
        return {name: _content(path / name, (*parents, real)) for name in names}
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is neither a file nor a folder")
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.digest()

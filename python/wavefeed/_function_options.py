"""The options of `@wavefeed.function`, and how a subclass inherits them."""

from __future__ import annotations

import dataclasses
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from wavefeed._fingerprint import contents
from wavefeed._fingerprint_values import class_options
from wavefeed._wavefeed import Error

Paths: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"
Files: TypeAlias = "Paths | Callable[[dict[str, Any]], Paths]"


@dataclasses.dataclass(frozen=True)
class Options:
    name: str
    batch_size: int | None
    batch_seconds: float | None
    concurrent: bool
    version: str | int | None
    files: Files
    ignore: tuple[str, ...]
    # The local names where the decorator was used, for annotations that are strings.
    names: Mapping[str, Any]
    # The name and version of each decorated base class that has a version.
    base_versions: tuple[tuple[str, str], ...] = ()

    @property
    def is_batched(self) -> bool:
        return self.batch_size is not None or self.batch_seconds is not None

    def paths(self, arguments: dict[str, Any]) -> list[Path]:
        files = self.files(dict(arguments)) if callable(self.files) else self.files
        return list(map(Path, [files] if isinstance(files, str | os.PathLike) else files))

    def without_arguments(self) -> list[object]:
        """The versions and the files' contents that are known before arguments are bound."""
        paths = [] if callable(self.files) else self.paths({})
        return [str(self.version), self.base_versions, contents(paths)]

    def inheriting(self, cls: type) -> Options:
        """Adds the files, ignored arguments and versions of the class's decorated bases."""
        bases = {base: class_options[base] for base in cls.__mro__[1:] if base in class_options}
        sources, ignore = [self], self.ignore
        for base, options in bases.items():
            # Another `__init__` can give the same argument names another meaning.
            same_arguments = inspect.getattr_static(cls, "__init__") is inspect.getattr_static(
                base, "__init__"
            )
            if same_arguments:
                ignore += options.ignore
            if same_arguments or not callable(options.files):
                sources.append(options)
            elif (
                not any(it.files for it in sources if it is self or callable(it.files))
                and self.version is None
            ):
                raise Error(
                    f"cannot fingerprint `{cls.__name__}`: it replaces the `__init__` whose "
                    f"arguments give the files= of `{base.__name__}`. Give it its own files=, or a "
                    "version= that you raise whenever its results change"
                )

        def paths(arguments: dict[str, Any]) -> list[Path]:
            return list(dict.fromkeys(path for it in sources for path in it.paths(arguments)))

        files = self.files
        if len(sources) > 1:
            files = paths if any(callable(it.files) for it in sources) else tuple(paths({}))
        versions = [(b.__name__, str(o.version)) for b, o in bases.items() if o.version is not None]
        return dataclasses.replace(self, files=files, ignore=ignore, base_versions=tuple(versions))

    def code_of(self, target: Any) -> object:
        """The target, or the version that stands for its code."""
        return target if self.version is None else (target.__name__, str(self.version))

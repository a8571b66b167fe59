"""Finds the outside names that a function uses, and separates the user's modules from libraries."""

import dis
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, Literal

from wavefeed._fingerprint_code import instructions, nested

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()


@dataclass(frozen=True, order=True)
class Use:
    """A variable and the attributes that the code reads from it, as in `config.audio.RATE`."""

    variable: str
    attributes: tuple[str, ...]
    scope: Literal["global", "closure", "import"]
    # For an import inside the function: the module as written, and the name after `from … import`.
    module: str = ""
    member: str = ""

    def __str__(self) -> str:
        return ".".join([self.variable, *self.attributes])


def uses(code: CodeType) -> list[Use]:
    """Every use of a global, a variable of the closure, or a name that the code imports."""
    imports = [found for each in nested(code) for found in _imports(each)]
    found = set()
    for variable, attributes, scope in _loads(code, set(code.co_freevars)):
        if scope != "local":
            found.add(Use(variable, attributes, "global" if scope == "global" else "closure"))
        for name, module, member in imports:
            if name == variable:
                found.add(Use(variable, attributes, "import", module, member))
    return sorted(found)


def _loads(code: CodeType, closure: set[str]) -> Iterator[tuple[str, tuple[str, ...], str]]:
    steps = instructions(code)
    for index, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            scope = "global"
        elif "LOAD" in step.opname and "DEREF" in step.opname:
            scope = "closure" if step.argval in closure else "local"
        elif "LOAD_FAST" in step.opname:
            scope = "local"
        else:
            continue
        # From Python 3.13, one instruction can name two local variables.
        *others, variable = step.argval if isinstance(step.argval, tuple) else [step.argval]
        if step.opname.startswith("LOAD"):
            yield from ((other, (), scope) for other in others)
        end = index + 1
        while steps[end].opname in ("LOAD_ATTR", "LOAD_METHOD"):
            end += 1
        # From Python 3.13, this is also how a variable is passed to an inner function's closure.
        if "FAST" not in step.opname or variable not in code.co_cellvars + code.co_freevars:
            yield variable, tuple(each.argval for each in steps[index + 1 : end]), scope
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _loads(inner, closure & set(inner.co_freevars))


def _imports(code: CodeType) -> Iterator[tuple[str, str, str]]:
    """The variable, module and member of each import. `import a.b` has the member "."."""
    steps = instructions(code)
    module, member, is_from = "", "", False
    for index, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, members = (each.argval for each in steps[index - 2 : index])
            module, is_from = "." * level + step.argval, members is not None
            member = "" if is_from else "."
        elif step.opname == "IMPORT_FROM":
            member = step.argval if is_from else ""
        elif module and _stores(step):
            yield step.argval[0] if isinstance(step.argval, tuple) else step.argval, module, member
            if steps[index + 1].opname != "IMPORT_FROM":
                module = ""


def _stores(step: dis.Instruction) -> bool:
    return step.opname.startswith(("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL"))


def is_library(module: str | None, own_package: str) -> bool:
    """True of the standard library, wavefeed, and installed packages other than `own_package`.

    A module that is not imported yet is looked up without being imported. A module that cannot be
    found counts as a library that this machine lacks.
    """
    package = (module or "builtins").partition(".")[0]
    if package in (own_package, "__main__") and package != "builtins":
        return False
    if package == "wavefeed" or package in sys.builtin_module_names:
        return True
    loaded = sys.modules.get(package)
    spec = getattr(loaded, "__spec__", None) if loaded else importlib.util.find_spec(package)
    if spec is None:
        file = getattr(loaded, "__file__", None)
        return is_installed(file) if file else loaded is None
    if spec.origin in ("built-in", "frozen"):
        return True
    # A namespace package can have both kinds of folder, so the module's own file comes first.
    file = getattr(sys.modules.get(module or ""), "__file__", None) or spec.origin
    return all(map(is_installed, [file] if file else spec.submodule_search_locations or []))


def is_own_namespace(namespace: dict[str, Any], own_package: str) -> bool:
    """Whether these globals are the user's, which they can be without being in `sys.modules`."""
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if name in sys.modules and getattr(sys.modules[name], "__dict__", None) is namespace:
        return not is_library(name, own_package)
    return not (file and is_installed(file)) or str(name).partition(".")[0] == own_package


@cache
def is_installed(file: str) -> bool:
    if "site-packages" in file or "dist-packages" in file:
        return True
    path = Path(file).resolve()
    return "site-packages" in path.parts or path.is_relative_to(_STANDARD_LIBRARY)


def exported_name(value: object) -> str | None:
    """The name under which a loaded module offers the value, without private submodules."""
    module = getattr(value, "__module__", None) or type(value).__module__
    name = getattr(value, "__qualname__", None)
    if not isinstance(module, str):
        return None
    public = module.partition("._")[0]
    for candidate in dict.fromkeys([public, module, module.partition(".")[0]]):
        found: object = sys.modules.get(candidate)
        if isinstance(name, str):
            for part in name.split("."):
                found = getattr(found, part, None)
            if found is value:
                return f"{candidate}.{name}"
        # Constants such as `torch.float32` do not know their own names.
        members = getattr(sys.modules.get(candidate), "__dict__", {})
        if names := [k for k, v in list(members.items()) if v is value and not k.startswith("_")]:
            return f"{candidate}.{min(names)}"
    return None

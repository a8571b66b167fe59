"""Looks up the values that a user's function or class depends on."""

import builtins
import collections
import dataclasses
import enum
import importlib
import importlib.util
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

from wavefeed._fingerprint_code import nested
from wavefeed._fingerprint_names import Use, is_library, is_own_namespace, uses
from wavefeed._fingerprint_state import ABSENT, State

# Ways to reach code by a name that is only known at run time.
_DYNAMIC = (
    *("builtins.eval", "builtins.exec", "builtins.globals", "builtins.__import__"),
    *("importlib.import_module", "importlib.reload", "importlib.util.module_from_spec"),
    *("runpy", "sys.modules", "sys.path"),
)
_DYNAMIC_ATTRIBUTES = {"__globals__", "__subclasses__", "f_globals"}
# Globals that only say where the module is.
_LOCATION = {"__file__", "__name__", "__package__", "__spec__"}

_CONTAINERS = (list, set, dict, collections.Counter, collections.defaultdict, collections.deque)
# Methods of those containers that reveal nothing of the content.
_WRITERS = {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "update"}

# Entries that Python adds to a class, which repeat its definition or say where the class is.
_BOOKKEEPING = {
    *("__abstractmethods__", "__annotate__", "__annotate_func__", "__annotations__"),
    *("__annotations_cache__", "__classdictcell__", "__dataclass_fields__", "__dataclass_params__"),
    *("__dict__", "__doc__", "__firstlineno__", "__match_args__", "__module__", "__orig_bases__"),
    *("__non_callable_proto_members__", "__parameters__", "__protocol_attrs__", "__replace__"),
    *("__slotnames__", "__static_attributes__", "__subclasshook__", "__type_params__"),
    *("__weakref__", "__wrapped__", "_abc_impl"),
}
_MISSING = ("undefined",)


class Opaque(Exception):
    """Something cannot be fingerprinted. `path` names the variables that lead to it."""

    def __init__(self, problem: str, *path: str) -> None:
        super().__init__(problem)
        self.path = list(path)

    def __str__(self) -> str:
        subject = " -> ".join(f"`{name}`" for name in self.path) or "it"
        return f"{subject} {self.args[0]}"


def used_values(
    function: types.FunctionType, write_only: frozenset[str], own_package: str, state: State
) -> Iterator[tuple[str, object]]:
    """What the function reads from outside itself, each under the expression that names it.
    An `Opaque` stands for a value that cannot be looked up."""
    for code in nested(function.__code__):
        for name in sorted(_DYNAMIC_ATTRIBUTES.intersection(code.co_names)):
            yield name, Opaque("finds code at run time", name)
    for use in uses(function.__code__):
        try:
            value = _used_value(function, use, use.variable in write_only, own_package, state)
        except Opaque as opaque:
            value = opaque
        if value is not ABSENT:
            yield str(use), value


def _used_value(
    function: types.FunctionType, use: Use, is_write_only: bool, own_package: str, state: State
) -> object:
    """The value, or `ABSENT` if it cannot change the function's results."""
    attributes = use.attributes
    if use.scope == "import":
        value, attributes = _imported(use, function.__globals__, own_package)
    elif use.variable == "__class__" or (use.scope == "global" and use.variable in _LOCATION):
        # Only some versions of Python load `__class__` for `super()`, and the class counts anyway.
        return ABSENT
    else:
        # A counter or a log that the function never reads cannot change its results.
        if is_write_only and type(_variable(function, use, State())) in (int, float, *_CONTAINERS):
            return ABSENT
        value = _variable(function, use, state)
        if value is ABSENT:
            if use.scope == "global":
                _refuse_dynamic(f"builtins.{use}", use)
                if hasattr(builtins, use.variable):
                    return ABSENT
            value, attributes = _MISSING, ()
    value, attributes = _narrowed(value, attributes, own_package, state)
    if type(value) in _CONTAINERS and attributes and attributes[0] in _WRITERS:
        return ABSENT
    if isinstance(value, types.ModuleType):
        _refuse_dynamic(".".join([value.__name__, *attributes]), use)
    elif value is sys.modules or value is sys.path:
        raise Opaque("finds code at run time", str(use))
    elif isinstance(value, types.FunctionType | types.BuiltinFunctionType):
        _refuse_dynamic(f"{value.__module__}.{value.__name__}", use)
    return value


def _refuse_dynamic(name: str, use: Use) -> None:
    if any(f"{name}.".startswith(f"{dynamic}.") for dynamic in _DYNAMIC):
        raise Opaque("finds code at run time", str(use))


def _variable(function: types.FunctionType, use: Use, state: State) -> object:
    if use.scope == "global":
        return state.entry(function.__globals__, use.variable)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    return state.entries(cells[use.variable]).get(0, ABSENT)


def _imported(
    use: Use, namespace: dict[str, Any], own_package: str
) -> tuple[object, tuple[str, ...]]:
    """Runs an import of the user's own module. A library is only named, since it may be slow."""
    members = (use.member,) if use.member not in ("", ".") else ()
    try:
        name = importlib.util.resolve_name(use.module, namespace.get("__package__"))
        bound = name.partition(".")[0] if use.member == "." else name
        if not is_library(name, own_package):
            importlib.import_module(name)
            return sys.modules[bound], (*members, *use.attributes)
    except Exception as error:
        raise Opaque(f"cannot be imported ({error!r})", use.module) from error
    _refuse_dynamic(".".join([bound, *members, *use.attributes]), use)
    return name, ()


def _narrowed(
    value: Any, attributes: tuple[str, ...], own_package: str, state: State
) -> tuple[object, tuple[str, ...]]:
    """Follows stored attributes, so that `config.rate` does not depend on the rest of `config`."""
    while attributes:
        name = attributes[0]
        if isinstance(value, types.ModuleType):
            if not is_own_namespace(vars(value), own_package):
                break
            if name == "__dict__":
                break
            value = _MISSING if name in _LOCATION else _module_member(value, name, state)
        elif _is_stored(value, name) and (stored := state.entry(vars(value), name)) is not ABSENT:
            value = stored
        else:
            break
        attributes = attributes[1:]
    return value, attributes


def _module_member(module: types.ModuleType, name: str, state: State) -> object:
    if (value := state.entry(vars(module), name)) is not ABSENT:
        return value
    if name not in vars(module) and hasattr(module, name):
        return getattr(module, name)
    submodule = f"{module.__name__}.{name}"
    try:
        if hasattr(module, "__path__") and importlib.util.find_spec(submodule):
            return importlib.import_module(submodule)
    except Exception as error:
        raise Opaque(f"cannot be imported ({error!r})", submodule) from error
    return _MISSING


def _is_stored(value: object, name: str) -> bool:
    """Whether reading the attribute gives the instance's own entry, and runs no code."""
    kind = type(value)
    return (
        not callable(value)
        and name in getattr(value, "__dict__", ())
        and not inspect.isdatadescriptor(inspect.getattr_static(kind, name, None))
        and not inspect.isfunction(kind.__getattribute__)
        and not isinstance(value, enum.Enum)
    )


def class_members(cls: Any, state: State) -> Iterator[tuple[str, object]]:
    """What the class's body defines. Generated members differ between versions of Python, so the
    fields or members that they are generated from stand in for them."""
    members = {
        name: value for name, value in state.entries(cls).items() if name not in _BOOKKEEPING
    }
    if "__dataclass_fields__" in vars(cls):
        yield "its options", [getattr(cls.__dataclass_params__, o) for o in ("eq", "order", "init")]
        for field in cls.__dataclass_fields__.values():
            options = (field.init, field.repr, field.compare, field.kw_only, dict(field.metadata))
            defaults = (field.default, field.default_factory)
            given = [() if each is dataclasses.MISSING else (each,) for each in defaults]
            yield field.name, (given, [o for o in options if o is not dataclasses.MISSING])
    elif issubclass(cls, enum.Enum):
        yield "its members", {name: member.value for name, member in cls.__members__.items()}
        members = {
            name: value
            for name, value in members.items()
            if name not in cls.__members__
            and (name[0] != "_" or name[-1] != "_" or _is_method(value))
        }
    elif issubclass(cls, tuple) and "_fields" in members:
        generated = {*cls._fields, "__new__", "__repr__", "__getnewargs__"}
        generated |= {"_asdict", "_make", "_replace"}
        members = {k: v for k, v in members.items() if k not in generated or _is_method(v)}
    elif issubclass(cls, dict) and "__total__" in members:
        members = {}  # A TypedDict makes plain dictionaries.
    for name, value in sorted(members.items()):
        is_slot = isinstance(value, types.MemberDescriptorType | types.GetSetDescriptorType)
        if not is_slot and not _is_generated(value):
            yield name, value


def _is_method(value: object) -> bool:
    """Whether the member is a function from the user's class, and not from the standard library."""
    function = getattr(value, "__func__", value)
    if not isinstance(function, types.FunctionType):
        return False
    module = function.__globals__.get("__name__", "")
    return module not in ("collections", "enum") and not module.startswith("namedtuple_")


def _is_generated(value: object) -> bool:
    """Whether the member is a method that `dataclass` wrote."""
    if not isinstance(value, types.FunctionType):
        return False
    code = getattr(inspect.unwrap(value), "__code__", value.__code__)
    if hasattr(code, "co_qualname"):
        return bool(code.co_qualname.startswith("__create_fn__."))
    return (code.co_filename, code.co_firstlineno, code.co_name[:2]) == ("<string>", 2, "__")

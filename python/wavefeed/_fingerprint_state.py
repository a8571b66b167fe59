"""Tracks the caches and variables that builds fill in the user's code.

What a build stored is no edit, so fingerprints leave it out. It is only valid for the fingerprints
of that build, so it is removed before a function with another fingerprint can read it.
"""

import collections
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CellType
from typing import Any

# The value of an entry that does not exist.
ABSENT: Any = object()


@dataclass
class _Change:
    before: object
    after: object
    fingerprints: set[str]


# Both are keyed by `id`, and hold the object so that its id is not used again.
_changes: dict[int, tuple[Any, dict[Any, _Change]]] = {}
_filled_caches: dict[int, tuple[Any, object, set[str]]] = {}
_running_builds: list[object] = []


def is_building() -> bool:
    return bool(_running_builds)


@dataclass
class State:
    """The changeable objects that one function reads, each under its `id`."""

    # Containers, classes and closure cells, with the keys that are read, or None for all keys.
    owners: dict[int, tuple[Any, set[Any] | None]] = field(default_factory=dict)
    # The wrappers that `functools.cache` makes.
    caches: dict[int, Any] = field(default_factory=dict)
    # Decorated functions, which can hold a loaded model.
    functions: dict[int, Any] = field(default_factory=dict)

    def entries(self, owner: Any) -> dict[Any, Any]:
        """Watches all of the owner's entries, and gives them as they were before any build."""
        self.owners[id(owner)] = (owner, None)
        entries = _entries(owner)
        changes = _changes_of(owner)
        if not changes:
            return entries
        entries |= {k: c.before for k, c in changes.items() if entries.get(k, ABSENT) is c.after}
        return {key: value for key, value in entries.items() if value is not ABSENT}

    def entry(self, namespace: dict[str, Any], name: str) -> Any:
        """Watches one variable, and gives its value from before any build, or `ABSENT`."""
        _, names = self.owners.setdefault(id(namespace), (namespace, set()))
        if names is not None:
            names.add(name)
        value, change = namespace.get(name, ABSENT), _changes_of(namespace).get(name)
        return change.before if change and change.after is value else value

    def drop_stale(self, fingerprint: str) -> None:
        """Clears the caches and undoes the changes that are not from this fingerprint."""
        for key, cache in self.caches.items():
            _, info, fingerprints = _filled_caches.get(key, (None, None, set()))
            if fingerprint not in fingerprints or info != _fill_of(cache):
                cache.cache_clear()
                _filled_caches.pop(key, None)
        for owner, keys in self.owners.values():
            if not (changes := _changes_of(owner)):
                continue
            entries, restored = _entries(owner), {}
            for key, change in list(changes.items()):
                if entries.get(key, ABSENT) is not change.after:
                    del changes[key]  # The user has replaced what the build stored.
                elif (keys is None or key in keys) and fingerprint not in change.fingerprints:
                    restored[key] = changes.pop(key).before
            if restored:
                _restore(owner, restored)
            if not changes:
                del _changes[id(owner)]

    @contextmanager
    def recording(self, fingerprint: str) -> Iterator[None]:
        """Records the changes inside the `with` block as those of a build with this fingerprint."""
        snapshots = [(owner, keys, _entries(owner)) for owner, keys in self.owners.values()]
        _running_builds.append(self)
        try:
            yield
        finally:
            _running_builds.pop()
            for owner, keys, before in snapshots:
                _record(owner, keys, before, fingerprint)
            for key, cache in self.caches.items():
                _, _, fingerprints = _filled_caches.get(key, (None, None, set()))
                _filled_caches[key] = (cache, _fill_of(cache), fingerprints | {fingerprint})


def _fill_of(cache: Any) -> object:
    """A value that changes whenever the cache gains an entry."""
    info = cache.cache_info()
    return info.misses, info.currsize


def _changes_of(owner: Any) -> dict[Any, _Change]:
    return _changes[id(owner)][1] if id(owner) in _changes else {}


def _record(owner: Any, keys: set[Any] | None, before: dict[Any, Any], fingerprint: str) -> None:
    after = _entries(owner)
    for key in before | after if keys is None else keys:
        old, new = before.get(key, ABSENT), after.get(key, ABSENT)
        if old is new:
            continue
        _, changes = _changes.setdefault(id(owner), (owner, {}))
        earlier = changes.get(key)
        if earlier and earlier.after is new:
            # Another function of the same build has recorded this change.
            earlier.fingerprints.add(fingerprint)
        else:
            original = earlier.before if earlier and earlier.after is old else old
            changes[key] = _Change(original, new, {fingerprint})


def _entries(owner: Any) -> dict[Any, Any]:
    if isinstance(owner, type):
        return dict(vars(owner))
    if isinstance(owner, CellType):
        try:
            return {0: owner.cell_contents}
        except ValueError:
            return {}
    if isinstance(owner, dict):
        return dict(list(owner.items()))
    return dict.fromkeys(owner) if isinstance(owner, set) else dict(enumerate(list(owner)))


def _restore(owner: Any, values: dict[Any, Any]) -> None:
    if isinstance(owner, list | set | collections.deque):
        kept = {k: v for k, v in (_entries(owner) | values).items() if v is not ABSENT}
        owner.clear()
        if isinstance(owner, set):
            owner.update(kept)
        else:
            owner.extend(kept.values())
        return
    for key, value in values.items():
        if isinstance(owner, dict):
            if value is ABSENT:
                owner.pop(key, None)
            else:
                owner[key] = value
            continue
        name = "cell_contents" if isinstance(owner, CellType) else key
        if value is ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, value)

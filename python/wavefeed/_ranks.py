"""A feed's rank and world size, resolved when they are first needed."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from wavefeed._wavefeed import FeedError

if TYPE_CHECKING:
    from wavefeed import _wavefeed


class Ranks:
    """Resolves the rank lazily. Some launchers set no `RANK` and give the rank only through
    `torch.distributed`, whose process group often starts after the feed is made."""

    def __init__(self, options: dict[str, Any]) -> None:
        """Takes `process_group` out of a feed's options, and fills in a rank and a world size,
        which are provisional if `resolve` has yet to find them."""
        self._has_own_group = "process_group" in options
        if self._has_own_group:
            if "rank" in options or "world_size" in options:
                raise TypeError("give process_group, or rank and world_size, not both")
            options["rank"], options["world_size"] = _rank_and_size(options.pop("process_group"))
        self._rank, self._world_size = options.get("rank"), options.get("world_size")
        self._actual: tuple[int, int] | None = None
        self.are_given = self._world_size == 1 or None not in (self._rank, self._world_size)
        if self.are_given:
            self._actual = options.get("rank", 0), options["world_size"]
        else:
            options.update(rank=0, world_size=1)

    def resolve(self, feed: _wavefeed.Feed) -> tuple[int, int]:
        """Sets the feed's rank on first use, and checks it against the default process group.
        Returns the rank and the world size."""
        group = self._default_group()
        if self._actual is None:
            rank, world_size = group or (None, self._world_size)
            self._actual = feed.set_ranks(rank if self._rank is None else self._rank, world_size)
        if group is not None and group != self._actual:
            remedy = (
                "start the process group before the first len() or loop"
                if self._rank is None
                else "leave `rank` out"
            )
            raise FeedError(
                f"the feed is rank {self._actual[0]} of {self._actual[1]}, but torch.distributed "
                f"has this process as rank {group[0]} of {group[1]}; {remedy}, or pass "
                "process_group, or world_size=1 for a feed that one rank runs alone"
            )
        return self._actual

    def _default_group(self) -> tuple[int, int] | None:
        """The rank and size of the default process group, unless the feed has other ranks."""
        torch = sys.modules.get("torch.distributed")
        if self._has_own_group or not (torch and torch.is_available() and torch.is_initialized()):
            return None
        rank, world_size = torch.get_rank(), torch.get_world_size()
        return (rank, world_size) if self._world_size in (None, world_size) else None


def _rank_and_size(group: Any) -> tuple[int, int]:
    import torch.distributed

    if not isinstance(group, torch.distributed.ProcessGroup):
        raise TypeError(
            "process_group must be a torch.distributed.ProcessGroup that this process belongs to, "
            f"not {group!r}"
        )
    return group.rank(), group.size()

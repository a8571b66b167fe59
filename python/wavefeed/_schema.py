"""A dataset's columns as a pyarrow schema."""

from __future__ import annotations

import pyarrow


class TensorType(pyarrow.ExtensionType):  # type: ignore[misc]
    """The type of a column of waveforms or features, whose shapes differ from row to row."""

    def __init__(self) -> None:
        super().__init__(pyarrow.large_binary(), "wavefeed.tensor")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, *_: object) -> TensorType:
        return cls()


def with_tensors(schema: pyarrow.Schema) -> pyarrow.Schema:
    """Replaces the type that the engine keeps for tensors with one that says what they are."""
    return pyarrow.schema(
        (field.name, TensorType() if field.type == pyarrow.binary_view() else field.type)
        for field in schema
    )

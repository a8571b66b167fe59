"""Checks the audio that a model is given."""

import numpy as np
from numpy.typing import NDArray

import wavefeed


def samples(x: wavefeed.Tensor, rate: int, function: str) -> NDArray[np.float32]:
    """The samples of a mono waveform at the model's rate. Anything else is the recipe's mistake."""
    values = x.values
    if x.rate is None or x.hop not in (None, 1) or values.dtype.kind != "f":
        raise ValueError(f"{function} takes a waveform, such as decode_audio(audio)")
    if x.rate != rate:
        raise ValueError(
            f"this model takes {rate} Hz and the audio has {x.rate} Hz: "
            f"write {function}(resample(..., {rate}))"
        )
    if values.size != len(values):
        raise ValueError(f"this model takes one channel: write {function}(mono(...))")
    # A copy, since PyTorch warns of arrays that are not writable.
    return np.array(values, dtype=np.float32).reshape(-1)

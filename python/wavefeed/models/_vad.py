"""Silero's voice activity detector."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import wavefeed
from wavefeed.models._loading import WHERE, Location, move_session, onnx_files, require
from wavefeed.models._waveform import samples

RATE = 16_000
# The model gives one probability for each frame, which it sees with the samples just before it.
FRAME, CONTEXT = 512, 64
# The samples in one run of the model.
BLOCK = 512 * FRAME


@dataclass(frozen=True)
class Span:
    """Seconds from the start of the waveform."""

    start: float
    duration: float


def _files(arguments: Mapping[str, Any]) -> list[Path]:
    return onnx_files(arguments, "silero_vad/data", ["silero_vad_16k_sequence.onnx"])


def _blocks(chunks: Iterator[wavefeed.Tensor]) -> Iterator[NDArray[np.float32]]:
    """Each block after its context. The last is shorter."""
    pending = np.zeros(CONTEXT, np.float32)
    for chunk in chunks:
        pending = np.concatenate([pending, samples(chunk, RATE, "vad")])
        while len(pending) >= CONTEXT + BLOCK:
            yield pending[: CONTEXT + BLOCK]
            pending = pending[BLOCK:]
    if len(pending) > CONTEXT:
        yield pending


@wavefeed.function(name="vad", concurrent=True, version=1, files=_files, ignore=WHERE)
class Vad:
    """`vad(x)`: the spans of speech in a 16 kHz waveform, which is read in chunks.

    Args:
        model: A folder or hub repository with `silero_vad_16k_sequence.onnx`; by default the
            `silero-vad` package's.
        revision: The hub repository's branch, tag or commit.
        device: "cpu", or "cuda" with onnxruntime-gpu.
    """

    def __init__(
        self, model: Location | None = None, *, revision: str | None = None, device: str = "cpu"
    ) -> None:
        # Importing silero_vad limits PyTorch to one thread, which would slow every other model.
        torch = require("torch")
        threads = torch.get_num_threads()
        self._silero = require("silero_vad")
        torch.set_num_threads(threads)
        require("onnxruntime")
        (file,) = _files({"model": model, "revision": revision})
        self._model = self._silero.SileroVADSequence(file)
        move_session(self._model.session, device)

    def __call__(
        self,
        x: Iterator[wavefeed.Tensor],
        threshold: float = 0.5,
        min_speech: float = 0.25,
        max_speech: float | None = None,
        min_silence: float = 0.1,
        pad: float = 0.03,
    ) -> list[Span]:
        """The defaults are Silero's, and the lengths are in seconds."""
        # Another function may call this one with a whole waveform.
        probabilities, length = self._run(iter([x]) if isinstance(x, wavefeed.Tensor) else x)
        found = self._silero.utils_vad.get_speech_timestamps_from_probs(
            probabilities,
            audio_length_samples=length,
            threshold=threshold,
            min_speech_duration_ms=round(1000 * min_speech),
            max_speech_duration_s=math.inf if max_speech is None else max_speech,
            min_silence_duration_ms=round(1000 * min_silence),
            speech_pad_ms=round(1000 * pad),
        )
        return [Span(each["start"] / RATE, (each["end"] - each["start"]) / RATE) for each in found]

    def _run(self, chunks: Iterator[wavefeed.Tensor]) -> tuple[NDArray[np.float32], int]:
        """The probability of speech in each frame, and the number of samples."""
        hidden = cell = np.zeros((1, 1, 128), np.float32)
        probabilities, length = [np.zeros(0, np.float32)], 0
        for block in _blocks(chunks):
            length += len(block) - CONTEXT
            whole = np.pad(block, (0, (CONTEXT - len(block)) % FRAME))
            frames = np.lib.stride_tricks.sliding_window_view(whole, CONTEXT + FRAME)[::FRAME]
            values, hidden, cell = self._model.session.run(
                ["speech_probs", "hn", "cn"], {"input": frames.copy(), "h": hidden, "c": cell}
            )
            probabilities.append(values.flatten())
        return np.concatenate(probabilities), length

"""Silero's voice activity detector."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import wavefeed
from wavefeed.models._loading import WHERE, Location, move_session, onnx_files, require
from wavefeed.models._waveform import samples

RATE = 16_000


@dataclass(frozen=True)
class Span:
    """Seconds from the start of the waveform."""

    start: float
    duration: float


def _files(arguments: Mapping[str, Any]) -> list[Path]:
    return onnx_files(arguments, "silero_vad/data", ["silero_vad_16k_sequence.onnx"])


@wavefeed.function(name="vad", concurrent=True, version=1, files=_files, ignore=WHERE)
class Vad:
    """`vad(x)`: the spans of speech in a 16 kHz waveform.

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
        x: wavefeed.Tensor,
        threshold: float = 0.5,
        min_speech: float = 0.25,
        max_speech: float | None = None,
        min_silence: float = 0.1,
        pad: float = 0.03,
    ) -> list[Span]:
        """The defaults are Silero's, and the lengths are in seconds."""
        found = self._silero.get_speech_timestamps_sequence(
            samples(x, RATE, "vad"),
            self._model,
            threshold=threshold,
            min_speech_duration_ms=round(1000 * min_speech),
            max_speech_duration_s=math.inf if max_speech is None else max_speech,
            min_silence_duration_ms=round(1000 * min_silence),
            speech_pad_ms=round(1000 * pad),
        )
        return [Span(each["start"] / RATE, (each["end"] - each["start"]) / RATE) for each in found]

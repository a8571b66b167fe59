"""Microsoft's DNSMOS, which predicts how listeners would rate the quality of speech."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import wavefeed
from wavefeed.models._loading import WHERE, Location, move_session, onnx_files, require
from wavefeed.models._waveform import samples

RATE = 16_000


@dataclass(frozen=True)
class Scores:
    """Mean opinion scores from 1 to 5: the three of ITU-T P.835, and that of P.808."""

    overall: float
    signal: float
    background: float
    p808: float


def _files(arguments: Mapping[str, Any]) -> list[Path]:
    return onnx_files(arguments, "speechmos/dnsmos_models", ["sig_bak_ovr.onnx", "model_v8.onnx"])


@wavefeed.function(name="dnsmos", version=1, files=_files, ignore=WHERE)
class Dnsmos:
    """`dnsmos(x)`: the quality scores of a 16 kHz waveform.

    Args:
        model: A folder or hub repository with `sig_bak_ovr.onnx` and `model_v8.onnx`; by default
            the `speechmos` package's.
        revision: The hub repository's branch, tag or commit.
        device: "cpu", or "cuda" with onnxruntime-gpu.
    """

    def __init__(
        self, model: Location | None = None, *, revision: str | None = None, device: str = "cpu"
    ) -> None:
        files = _files({"model": model, "revision": revision})
        self._model = require("speechmos.dnsmos").DNSMOS(*map(str, files))
        move_session(self._model.onnx_sess, device)
        move_session(self._model.p808_onnx_sess, device)

    def __call__(self, x: wavefeed.Tensor) -> Scores:
        audio = samples(x, RATE, "dnsmos")
        if not len(audio):
            # DNSMOS repeats a clip until the clip fills a window, which would never end.
            raise wavefeed.Reject("there is no audio to score")
        # DNSMOS refuses samples beyond full scale, which resampling a loud clip can make.
        scores = self._model(audio.clip(-1, 1), RATE, is_personalized_MOS=False)
        return Scores(*(float(scores[f"{name}_mos"]) for name in ("ovrl", "sig", "bak", "p808")))

"""The workloads. Each has its audio files, its features and the batches that it feeds."""

from dataclasses import dataclass
from typing import Literal

RATE = 16_000
SEGMENT_SECONDS = 0.63
SEGMENT_STRIDE = 0.15
SONG_SECONDS = 200


@dataclass(frozen=True)
class Batching:
    """Shuffled batches of `size` rows: random crops of `crop` frames, or whole rows if None."""

    size: int
    crop: int | None

    @property
    def query(self) -> str:
        return f"SELECT {f'crop(x, {self.crop}) AS x' if self.crop else 'x'} FROM clips"


@dataclass(frozen=True)
class Workload:
    name: str
    files: int
    suffix: str
    rate: int
    features: Literal["log_mel", "mfcc", "magnitude"]
    expression: str
    batching: Batching | None
    # How far wavefeed may differ from the tuned script, as the RMS error divided by the values'
    # standard deviation. The default allows for f16 rounding.
    tolerance: float = 1e-3
    # ffmpeg's encoder and its bits a second, for files that soundfile does not write.
    encoder: tuple[str, int] | None = None

    def recipe(self, encoding: str = "f16", plain: str = "id") -> str:
        """The query that stores the features as `x`, beside the plain columns."""
        return f"SELECT {plain}, quantize({self.expression}, '{encoding}') AS x FROM manifest"


FRAMING = "n_fft => 512, window_length => 400, hop => 160"

WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload(
            name="utterances",
            files=1560,
            suffix="flac",
            rate=16_000,
            features="log_mel",
            expression=f"log_mel(decode_audio(audio), {FRAMING}, n_mels => 80)",
            batching=Batching(size=96, crop=160),
        ),
        Workload(
            name="mp3",
            files=468,
            suffix="mp3",
            rate=48_000,
            features="log_mel",
            expression=f"log_mel(resample(decode_audio(audio), 16000), {FRAMING}, n_mels => 80)",
            batching=None,
            # The two resamplers roll off differently, which changes the top mel band.
            tolerance=2e-2,
        ),
        # As in Multilingual LibriSpeech.
        Workload(
            name="opus",
            files=468,
            suffix="opus",
            rate=16_000,
            features="log_mel",
            expression=f"log_mel(decode_audio(audio), {FRAMING}, n_mels => 80)",
            batching=None,
            encoder=("libopus", 32_000),
        ),
        # As in VoxCeleb 2.
        Workload(
            name="aac",
            files=780,
            suffix="m4a",
            rate=16_000,
            features="log_mel",
            expression=f"log_mel(decode_audio(audio), {FRAMING}, n_mels => 80)",
            batching=None,
            encoder=("aac", 69_000),
        ),
        Workload(
            name="segments",
            files=780,
            suffix="wav",
            rate=16_000,
            features="mfcc",
            expression=f"mfcc(decode_audio(audio), {FRAMING}, n_mels => 64, n_mfcc => 64)",
            batching=Batching(size=128, crop=None),
        ),
        Workload(
            name="songs",
            files=12,
            suffix="wav",
            rate=44_100,
            features="magnitude",
            expression="spectrogram(decode_audio(audio), n_fft => 4096, hop => 1024, "
            "center => false, power => 1, bins => 1024)",
            batching=Batching(size=4, crop=512),
        ),
    ]
}

"""Times builds that call Python: a function that does nothing, and Whisper beside its peers.

The installed package should be a release build. Everything runs in this process, after its imports.
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import datasets
import soundfile
import torch
import transformers

import wavefeed
from bench import corpus, disk, setting
from bench.setting import Setting, say
from bench.tables import Figure, Line, ratio
from bench.workloads import RATE, WORKLOADS
from wavefeed.models import Transcribe

MODEL = "openai/whisper-tiny"
CLIPS = 32
BATCH = 16
# Rounding differs with a batch's rows, and can change a word of a transcript.
LEAST_AGREEMENT = 0.9


@wavefeed.function
def nothing(x: wavefeed.Tensor) -> wavefeed.Tensor:
    return x


def main() -> None:
    parts = {"nothing": overhead, "whisper": whisper}
    parser = setting.parser("bench.functions", __doc__, parts, runs=3)
    parser.add_argument(
        "--model-runs", type=setting.count, default=1, help="runs with Whisper (default: 1)"
    )
    arguments = parser.parse_args()
    bench = Setting.of(arguments)
    for name in arguments.only or parts:
        parts[name](bench, arguments.model_runs if name == "whisper" else bench.runs)


def overhead(bench: Setting, runs: int) -> None:
    """The utterances build, with and without every row's features passing through Python."""
    plain, manifest = WORKLOADS["utterances"], bench.manifest("utterances")
    through = replace(plain, expression=f"nothing({plain.expression})")
    contenders = {
        "Built-in functions alone": lambda out: build(bench, manifest, out, plain.recipe()),
        "With `nothing`": lambda out: build(bench, manifest, out, through.recipe(), [nothing]),
    }
    bench.results.add("A function that does nothing", race(bench, manifest, contenders, runs))


def whisper(bench: Setting, runs: int) -> None:
    """Each contender loads the model, and transcribes in batches with greedy decoding."""
    workload = replace(WORKLOADS["utterances"], files=CLIPS)
    manifest = corpus.make(workload, bench.sources(), bench.scale, bench.work)
    paths = corpus.files_of(manifest)
    clips = {path.stem: read(path) for path in paths}
    texts: dict[str, dict[str, str]] = defaultdict(dict)
    torch.set_num_threads(bench.cores)
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    def bare(_: Path) -> None:
        model, ids = load_whisper(), sorted(clips, key=lambda name: len(clips[name]))
        for start in range(0, len(ids), BATCH):
            batch = ids[start : start + BATCH]
            texts["bare"] |= zip(batch, model([clips[name] for name in batch]), strict=True)

    def built(out: Path) -> None:
        sql = "SELECT id, transcribe(decode_audio(audio)) AS text FROM manifest"
        build(bench, manifest, out, sql, [Transcribe(MODEL, language="en")])
        rows = wavefeed.open(out).sql("SELECT id, text FROM clips").to_pylist()
        texts["wavefeed"] = {row["id"]: row["text"] for row in rows}

    def mapped(out: Path) -> None:
        out.mkdir()
        model = load_whisper()
        table = datasets.Dataset.from_dict({"path": list(map(str, paths))}).map(
            lambda batch: {"text": model([read(path) for path in batch["path"]])},
            batched=True,
            batch_size=BATCH,
            cache_file_name=str(out / "texts.arrow"),
            # By default `map` would spend time hashing the model.
            new_fingerprint="whisper",
        )
        texts["datasets"] = dict(zip(clips, table["text"], strict=True))

    # Downloads the model, and lets PyTorch finish its lazy imports before anything is timed.
    first = next(iter(clips.values()))
    Transcribe(MODEL, language="en")([wavefeed.Tensor(first, RATE)])
    load_whisper()([first])
    contenders = {"The bare model, on decoded clips": bare, "wavefeed": built, "datasets": mapped}
    lines = race(bench, manifest, contenders, runs)
    for name, found in texts.items():
        same = sum(found[key] == text for key, text in texts["bare"].items())
        if same < LEAST_AGREEMENT * len(clips):
            raise SystemExit(
                f"only {same} of the {len(clips)} texts of {name} are the bare model's"
            )
    bench.results.add("Transcription with whisper-tiny", lines)


def load_whisper() -> Callable[[list[Any]], list[str]]:
    processor = transformers.WhisperProcessor.from_pretrained(MODEL, local_files_only=True)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(
        MODEL, local_files_only=True
    )

    def transcribe(clips: list[Any]) -> list[str]:
        inputs = processor(
            clips, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True
        )
        with torch.inference_mode():
            tokens = model.generate(**inputs, language="en")
        return [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]

    return transcribe


def read(path: str | Path) -> Any:
    return soundfile.read(path, dtype="float32")[0]


def build(bench: Setting, manifest: Path, out: Path, sql: str, own: Sequence[Any] = ()) -> None:
    wavefeed.build(
        manifest, out, sql=sql, functions=own, threads=bench.cores, max_rejects=0, progress=False
    )


def race(
    bench: Setting, manifest: Path, contenders: dict[str, Callable[[Path], None]], runs: int
) -> list[Line]:
    """Each contender's median speed, and its ratio to the first's. The contenders take turns."""
    times = defaultdict(list)
    with bench.scratch() as scratch:
        for _ in range(runs):
            for name, run in contenders.items():
                disk.warm(corpus.files_of(manifest))
                out = disk.clear(scratch / "out")
                start = time.perf_counter()
                run(out)
                times[name].append(time.perf_counter() - start)
                say(f"{name}: {times[name][-1]:.2f} s")
    audio_seconds = sum(row.duration for row in corpus.read_manifest(manifest))
    speeds = {name: audio_seconds / statistics.median(each) for name, each in times.items()}
    first = next(iter(speeds.values()))
    return [
        {"Build": name, "Times real time": Figure(speed, ",.1f"), "Ratio": ratio(speed / first)}
        for name, speed in speeds.items()
    ]


if __name__ == "__main__":
    main()

"""Finds a model's files, in a folder, on the Hugging Face hub or in its makers' package."""

import importlib
import importlib.util
import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from wavefeed._wavefeed import Error

Location = str | os.PathLike[str]

# The constructors' arguments that say where a model is or runs, and not what it computes.
WHERE = ("model", "revision", "device")

_SETTINGS = ("*.json", "*.model", "*.txt")
# The formats of weights, in the order in which transformers prefers them.
_WEIGHTS = [
    ("model.safetensors", "model-*-of-*.safetensors"),
    ("pytorch_model.bin", "pytorch_model-*-of-*.bin"),
]


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise _not_installed(error.name or module) from error


def _not_installed(module: str) -> Error:
    return Error(f"this model needs {module}: pip install 'wavefeed[models]'")


def transformers_files(arguments: Mapping[str, Any]) -> list[Path]:
    """The weights and settings of a transformers model, which are all in one folder."""
    model = arguments["model"]
    for weights in _WEIGHTS:
        folder = _folder(model, arguments["revision"], (*weights, *_SETTINGS))
        if any(path for pattern in weights for path in folder.glob(pattern)):
            return sorted(path for each in (*weights, *_SETTINGS) for path in folder.glob(each))
    raise Error(f"{model} has no model.safetensors or pytorch_model.bin")


def transformers_folder(model: Location, revision: str | None) -> Path:
    return transformers_files({"model": model, "revision": revision})[0].parent


def onnx_files(arguments: Mapping[str, Any], packaged: str, names: Sequence[str]) -> list[Path]:
    """The named files. Without a `model`, they come from the folder `packaged` of a package."""
    if arguments["model"] is None:
        package, _, inner = packaged.partition("/")
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise _not_installed(package)
        folder = Path(spec.origin).parent / inner
    else:
        folder = _folder(arguments["model"], arguments["revision"], tuple(names))
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise Error(f"{arguments['model'] or folder} has no {' or '.join(missing)}")
    return [folder / name for name in names]


def move_session(session: Any, device: str) -> None:
    """Moves an ONNX Runtime session to a device, which is named as in PyTorch."""
    kind, _, index = str(device).partition(":")
    if kind == "cpu":
        return
    provider = "CUDAExecutionProvider"
    if kind != "cuda":
        raise Error(f"this model runs on 'cpu' or 'cuda', not on {device!r}")
    if provider in require("onnxruntime").get_available_providers():
        session.set_providers([provider], [{"device_id": index or "0"}])
    # ONNX Runtime falls back to the CPU with only a warning.
    if provider not in session.get_providers():
        raise Error(f"this model needs a GPU and the package onnxruntime-gpu to run on {device!r}")


def _folder(model: Location, revision: str | None, patterns: tuple[str, ...]) -> Path:
    path = Path(model).expanduser()
    if path.is_dir():
        return path
    if not isinstance(model, str) or model.startswith((".", "/", "~")) or path.exists():
        raise Error(f"the model {path} is not a folder")
    return _download(model, revision, patterns)


# Cached, so that the files that are loaded are those that were fingerprinted, even if the hub's
# branch moves in between.
@cache
def _download(name: str, revision: str | None, patterns: tuple[str, ...]) -> Path:
    hub = require("huggingface_hub")
    try:
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:
        raise Error(f"{name} is not a folder, and the hub did not give it: {error}") from error

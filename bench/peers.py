"""The libraries and scripts that do the same builds and feeds as wavefeed."""

import importlib
import time
from pathlib import Path
from types import ModuleType

from bench import decoders, disk
from bench.workloads import Workload

# Each module has the functions `build` and `loaders`, and is imported only when it is needed.
MODULES = {
    "script": "tuned_script",
    "Lhotse": "lhotse_job",
    "datasets": "huggingface_job",
    "WebDataset": "webdataset_job",
}


def of(workload: Workload) -> dict[str, ModuleType]:
    """The peers that can run the workload. Lhotse has no extractor for magnitude spectra."""
    return {
        name: importlib.import_module(f"bench.{module}")
        for name, module in MODULES.items()
        if (name, workload.features) != ("Lhotse", "magnitude")
    }


def build(name: str, workload: Workload, manifest: Path, cores: int) -> float:
    """Runs a peer's build from nothing, and returns the seconds that the build took."""
    peer, folder = of(workload)[name], _folder(name, manifest)
    source = peer.prepare(manifest) if hasattr(peer, "prepare") else manifest
    decoders.load(workload.suffix)
    disk.clear(folder).mkdir()
    start = time.perf_counter()
    peer.build(workload, source, folder / "features", cores)
    seconds = time.perf_counter() - start
    (folder / "complete").touch()
    return seconds


def features(name: str, workload: Workload, manifest: Path, cores: int) -> Path:
    """The output of a peer's last build. Builds are slow, so one runs only if none is complete."""
    folder = _folder(name, manifest)
    if not (folder / "complete").exists():
        build(name, workload, manifest, cores)
    return folder / "features"


def _folder(name: str, manifest: Path) -> Path:
    return manifest.parent.with_name(f"{manifest.parent.name}-{name}")

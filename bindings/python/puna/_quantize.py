from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ._hub import resolve
from ._library import Buffer, lib
from ._structs import QuantizeOptions
from ._values import StrPath, c_path, c_texts
from ._worker import Progress, Worker, progress_callback


@dataclass(frozen=True)
class QuantizeReport:
    """`mean_kld` and `same_top` compare the result with its source; None without calibration."""

    files: list[Path]
    bytes: int
    bits_per_weight: float
    tensor_types: dict[str, str]
    mean_kld: float | None
    same_top: float | None


def quantize(
    source: StrPath,
    output: StrPath,
    type: str | None = None,
    *,
    target_bytes: int | None = None,
    tensor_types: Mapping[str, str] | None = None,
    imatrix: StrPath | None = None,
    calibration_text: str | None = None,
    calibration_chunks: int | None = None,
    fast: bool = False,
    dry_run: bool = False,
    shard_bytes: int | None = None,
    memory: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> QuantizeReport:
    """As `puna quantize`. Give a type, such as "Q4_K_M", or `target_bytes`."""
    parts = (f"{part}={kind}" for part, kind in (tensor_types or {}).items())
    overrides = c_texts(parts, "tensor_types")
    options = QuantizeOptions(
        type=type,
        target_bytes=target_bytes,
        shard_bytes=shard_bytes,
        memory=memory,
        tensor_types=overrides,
        tensor_type_count=len(overrides),
        imatrix=None if imatrix is None else c_path(imatrix),
        calibration_text=calibration_text,
        calibration_chunks=calibration_chunks,
        fast=fast,
        dry_run=dry_run,
        threads=threads,
        progress=progress_callback(progress),
    )
    target, text = c_path(output), Buffer()
    lib.puna_quantize(None, None, options, None)  # refuses bad options before any download
    path = c_path(resolve(source, threads=threads, progress=progress))
    Worker(lambda: lib.puna_quantize(path, target, options, text)).call()
    report = text.json()
    return QuantizeReport(
        [Path(file) for file in report["files"]],
        report["bytes"],
        report["bits_per_weight"],
        {tensor["name"]: tensor["type"] for tensor in report["tensors"]},
        report.get("mean_kld"),
        report.get("same_top"),
    )

"""Records how llama.cpp's gguf-py decodes and encodes blocks, for tests/data/quant.

    PYTHONPATH=path/to/llama.cpp/gguf-py python make_quant_fixtures.py

TYPE.bin holds random blocks of 1,024 weights, and then those weights as float32. TYPE.encoded.bin
holds 256 float32 values, and then their blocks. The gguf package on PyPI lacks the newest types.
"""

from pathlib import Path

import gguf
import numpy as np

ENCODED = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"]
DECODED = [
    *ENCODED,
    *["F32", "F8_E4M3", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "Q1_0", "Q2_0", "TQ1_0", "TQ2_0"],
    *["MXFP4", "NVFP4", "IQ4_NL", "IQ4_XS", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S"],
    *["IQ3_XXS", "IQ3_S"],
]
WEIGHTS = 1024


def decoded_fixture(kind: gguf.GGMLQuantizationType) -> bytes:
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.RandomState(kind.value)
    drawn = random.randint(256, size=(2 * WEIGHTS // block_weights, block_bytes)).astype(np.uint8)
    with np.errstate(all="ignore"):
        decoded = gguf.dequantize(drawn, kind)
    kept = np.flatnonzero(np.isfinite(decoded).all(axis=1))[: WEIGHTS // block_weights]
    return bytes(drawn[kept].tobytes() + decoded[kept].astype(np.float32).tobytes())


def encoded_fixture(kind: gguf.GGMLQuantizationType) -> bytes:
    values = np.random.RandomState(kind.value).standard_normal(256).astype(np.float32)
    values[:32] = 0
    values[32:64] = 3
    values[64:96] = [127, *np.arange(-15.5, 15)]  # ties, in Q8_0
    return bytes(values.tobytes() + gguf.quantize(values, kind).tobytes())


def main() -> None:
    folder = Path(__file__).resolve().parents[1] / "data" / "quant"
    for name in DECODED:
        (folder / f"{name}.bin").write_bytes(decoded_fixture(gguf.GGMLQuantizationType[name]))
    for name in ENCODED:
        fixture = encoded_fixture(gguf.GGMLQuantizationType[name])
        (folder / f"{name}.encoded.bin").write_bytes(fixture)


if __name__ == "__main__":
    main()

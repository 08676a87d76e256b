"""Records how the gguf package decodes random blocks, for tests/data/quant.

Each file holds the blocks of 1,024 weights, and then those weights as float32.
Needs: pip install gguf
"""

from pathlib import Path

import gguf
import numpy as np

FORMATS = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K", "MXFP4"]
WEIGHTS = 1024


def main() -> None:
    folder = Path(__file__).resolve().parents[1] / "data" / "quant"
    for name in FORMATS:
        kind = gguf.GGMLQuantizationType[name]
        block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        random = np.random.RandomState(kind.value)
        drawn = random.randint(256, size=(2 * WEIGHTS // block_weights, block_bytes)).astype(
            np.uint8
        )
        with np.errstate(all="ignore"):
            decoded = gguf.dequantize(drawn, kind)
        kept = np.flatnonzero(np.isfinite(decoded).all(axis=1))[: WEIGHTS // block_weights]
        (folder / f"{name}.bin").write_bytes(drawn[kept].tobytes() + decoded[kept].tobytes())


if __name__ == "__main__":
    main()

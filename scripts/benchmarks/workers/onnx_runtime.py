"""ONNX Runtime, with its fused BERT operators."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from ..session import made_once, short_name
from .padded import PaddedEncoder, save_tokenizer

INPUTS = ["ids", "types", "mask"]
FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators


def bert_graph(config: dict[str, Any], weights: dict[str, Any]) -> Any:
    """The graph that onnxruntime.transformers.optimizer makes of a BERT that it recognises.

    It does not recognise the attention in an export from transformers 5, and leaves that unfused.
    """
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []

    def constant(array: Any) -> str:
        constants.append(numpy_helper.from_array(array, f"constant{len(constants)}"))
        return str(constants[-1].name)

    def op(kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else constant(each) for each in inputs]
        nodes.append(helper.make_node(kind, names, [f"value{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def linear(name: str, x: str) -> tuple[str, Any]:
        """The product, and the bias for the next operator to add."""
        return op("MatMul", x, weights[f"{name}.weight"].T), weights[f"{name}.bias"]

    def gains(name: str) -> list[Any]:
        return [weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias")]

    def residual(name: str, x: str, skip: str) -> str:
        product, bias = linear(f"{name}.dense", x)
        return op("SkipLayerNormalization", product, skip, *gains(name), bias, **norm)

    norm = {"epsilon": config["layer_norm_eps"], "domain": FUSED}
    tables = [
        weights[f"embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type")
    ]
    x = op("EmbedLayerNormalization", "ids", "types", *tables, *gains("embeddings"), "mask", **norm)
    nodes[-1].output.append("lengths")
    for layer in (f"encoder.layer.{index}" for index in range(config["num_hidden_layers"])):
        names = [f"{layer}.attention.self.{name}" for name in ("query", "key", "value")]
        qkv = [np.hstack([weights[f"{n}.{part}"].T for n in names]) for part in ("weight", "bias")]
        heads = config["num_attention_heads"]
        attended = op("Attention", x, *qkv, "lengths", num_heads=heads, domain=FUSED)
        x = residual(f"{layer}.attention.output", attended, x)
        wide = op("BiasGelu", *linear(f"{layer}.intermediate.dense", x), domain=FUSED)
        x = residual(f"{layer}.output", wide, x)
    if "classifier.weight" in weights:
        first = op("Gather", x, np.array(0), axis=1)
        x = op("Add", *linear("classifier", op("Tanh", op("Add", *linear("pooler.dense", first)))))

    inputs = [helper.make_tensor_value_info(name, TensorProto.INT32, ["b", "t"]) for name in INPUTS]
    output = helper.make_tensor_value_info(x, TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "bert", inputs, [output], constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
    return helper.make_model(graph, opset_imports=versions, ir_version=8)


def convert(name: str, folder: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    folder.mkdir()
    save_tokenizer(name, folder)
    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    tensors = load_file(hf_hub_download(name, "model.safetensors"))
    weights = {key.removeprefix("bert."): value for key, value in tensors.items()}
    onnx.save(bert_graph(config, weights), folder / "float32.onnx")
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(folder / "float32.onnx", folder / "int8.onnx", extra_options=options)


class Encoder(PaddedEncoder):
    def __init__(self, name: str, folder: str, threads: int, kind: str, batch_tokens: int) -> None:
        path = Path(folder) / f"{short_name(name).lower()}-onnx"
        super().__init__(made_once(path, lambda new: convert(name, new)), batch_tokens)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.model = onnxruntime.InferenceSession(path / f"{kind}.onnx", options)

    def forward(self, ids: Any, types: Any, mask: Any, ranks: bool) -> Any:
        return self.model.run(None, dict(zip(INPUTS, (ids, types, mask), strict=True)))[0]

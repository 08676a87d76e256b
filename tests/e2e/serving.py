"""A running `puna serve`, and tiny models that read bytes and chat."""

import json
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import tiny_models
from prometheus_client.parser import text_string_to_metric_families
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CONTROLS = ["<|im_start|>", "<|im_end|>", "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
HI = [{"role": "user", "content": "Hi"}]
# Only ASCII letters, so that a reply's text gives its tokens back.
LETTERS = {"logit_bias": {str(byte): 100 for byte in b"abcdefghijklmnopqrstuvwxyz"}}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def together(function, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


class Server:
    def __init__(self, command, log_path, **popen):
        self.log_path = log_path
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen(list(map(str, command)), stderr=log, **popen)

        def listening():
            assert self.process.poll() is None, self.log()
            return re.search(r"Listening on (http://[\d.]+:(\d+))\n", self.log())

        self.url, port = wait_until(listening, 300).groups()
        self.port = int(port)
        limits = httpx.Limits(max_connections=None)
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False, limits=limits)

    def log(self):
        return self.log_path.read_text()

    def post(self, path, body, status=200, **options):
        response = self.http.post(path, json=body, **options)
        assert response.status_code == status, response.text
        return response.json()

    def refusal(self, path, body, status=400):
        error = self.post(path, body, status)["error"]
        return error if isinstance(error, str) else error["message"]

    def events(self, path, body):
        response = self.http.post(path, json=body | {"stream": True})
        assert response.headers["content-type"] == "text/event-stream", response.text
        lines = response.content.split(b"\n")
        return [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]

    def chat(self, messages=HI, **fields):
        return self.post("/v1/chat/completions", {"messages": messages} | fields)

    def metric(self, name):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(sample.value for sample in samples if sample.name.split(":")[1] == name)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def begin(self, path, body):
        """Sends a request on a socket of its own, and reads nothing."""
        connection, data = self.connect(), json.dumps(body).encode()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
        connection.sendall(head.encode() + data)
        return connection

    def stop(self):
        self.http.close()
        self.process.terminate()
        return self.process.wait(120)


def byte_spellings():
    """GPT-2's: a printable byte stands for itself, and the others follow U+00FF in order."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    return [chr(byte if byte in plain else 256 + others.index(byte)) for byte in range(256)]


def write_tokenizer(folder, pieces=(), template=CHATML, controls=CONTROLS):
    """A byte's id is the byte. The controls follow, and then pieces that only a model writes."""
    letters = byte_spellings()
    spelled = ["".join(letters[byte] for byte in piece) for piece in pieces]
    vocabulary = {text: id for id, text in enumerate(dict.fromkeys(letters + controls + spelled))}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(controls)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"chat_template": template, "eos_token": "<|im_end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return vocabulary, [vocabulary[text] for text in spelled]


def chat_model(folder, architecture="llama3", change_weights=None):
    """A fixture's architecture with random weights, and a context of 32,768 bytes."""
    size = len(write_tokenizer(folder)[0])
    stored = tiny_models.fixture(architecture)
    old = stored["config"]["vocab_size"]
    stored["shapes"] = {
        name: [size if length == old else length for length in shape]
        for name, shape in stored["shapes"].items()
    }
    tensors = tiny_models.tensors_of(stored)
    if change_weights:
        change_weights(tensors)
    changes = {"vocab_size": size, "max_position_embeddings": 32768, "eos_token_id": 257}
    return tiny_models.write_folder(folder, stored["config"] | changes, tensors)


def scripted_model(folder, pieces, **tokenizer_options):
    """Answers every prompt with these pieces, each a token and all different, and then ends."""
    pieces = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
    vocabulary, ids = write_tokenizer(folder, pieces, **tokenizer_options)
    assert len(set(ids)) == len(ids)
    width = 64
    embedding, output = np.zeros((2, len(vocabulary), width), np.float32)
    embedding[:, 0] = 1
    for step, token in enumerate([*ids, vocabulary["<|im_end|>"]]):
        output[token, step] = 10
        embedding[token] = np.eye(width)[step + 1]
    tensors = {"model.embed_tokens.weight": embedding, "lm_head.weight": output}
    layer = "model.layers.0."
    for name in ("model.norm", layer + "input_layernorm", layer + "post_attention_layernorm"):
        tensors[name + ".weight"] = np.ones(width, np.float32)
    for name in [*(f"self_attn.{x}" for x in "qkvo"), "mlp.gate", "mlp.up", "mlp.down"]:
        tensors[f"{layer}{name}_proj.weight"] = np.zeros((width, width), np.float32)
    config = {
        "model_type": "llama",
        "vocab_size": len(vocabulary),
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": False,
        "eos_token_id": vocabulary["<|im_end|>"],
    }
    return tiny_models.write_folder(folder, config, tensors)

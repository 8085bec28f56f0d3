"""Greedy text generation with SmolLM2-135M, as one compiled loop around a model.

    pip install huggingface_hub safetensors "tokenizers<1"
    python examples/generate.py "What is the capital of France?"

`step` is the network, with its weights left in bfloat16. It is traced into a `Module`, which `generate` calls like any
function. A module from `mlc.load("model.onnx")` would do as well. Each call returns caches one token longer than it
was given, and since the loop is compiled with it, they grow in place.
"""

import json
import sys
import time
from pathlib import Path

import ml_dtypes  # noqa: F401, which teaches NumPy bfloat16
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import mlc

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text(encoding="utf-8"))
WEIGHTS = {name: mlc.constant(w) for name, w in load_file(hf_hub_download(REPOSITORY, "model.safetensors")).items()}
LAYERS, KEY_HEADS, END = CONFIG["num_hidden_layers"], CONFIG["num_key_value_heads"], CONFIG["eos_token_id"]
WIDTH = CONFIG["hidden_size"] // CONFIG["num_attention_heads"]  # of a head


def weight(name):
    return WEIGHTS[f"model.{name}.weight"]


def linear(x, name):
    return x @ weight(name).astype(np.float32).T


def norm(x, name):
    return x / np.sqrt(np.mean(x * x) + CONFIG["rms_norm_eps"]) * weight(name).astype(np.float32)


def rotated(x, position):
    frequencies = CONFIG["rope_theta"] ** (-np.arange(0, WIDTH, 2) / WIDTH)
    angles = (position * frequencies).astype(np.float32)
    cos, sin = np.cos(angles), np.sin(angles)
    first, second = x[..., : WIDTH // 2], x[..., WIDTH // 2 :]
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def attention(x, name, keys, values):
    """The caches are [key heads, tokens, width]. Several heads of queries share each head of keys."""
    q, k, v = (linear(x, f"{name}.{part}_proj").reshape(KEY_HEADS, -1, WIDTH) for part in "qkv")
    position = keys.shape[1]
    keys = np.concatenate([keys, rotated(k, position)], 1)
    values = np.concatenate([values, v], 1)
    shares = mlc.softmax(rotated(q, position) @ keys.mT / WIDTH**0.5)
    return linear((shares @ values).ravel(), f"{name}.o_proj"), keys, values


def step(token, caches):
    """The scores of the next token, and then the caches with this one."""
    x = weight("embed_tokens")[token].astype(np.float32)
    longer = []
    for number in range(LAYERS):
        name = f"layers.{number}"
        own = caches[2 * number : 2 * number + 2]
        attended, *own = attention(norm(x, f"{name}.input_layernorm"), f"{name}.self_attn", *own)
        longer += own
        x = x + attended
        h = norm(x, f"{name}.post_attention_layernorm")
        gate = linear(h, f"{name}.mlp.gate_proj")
        x = x + linear(gate * mlc.sigmoid(gate) * linear(h, f"{name}.mlp.up_proj"), f"{name}.mlp.down_proj")
    return linear(norm(x, "norm"), "embed_tokens"), *longer


CACHE = mlc.Spec((KEY_HEADS, "tokens", WIDTH), "float32")
model = mlc.jit(step).trace(mlc.Spec((), "int64"), [CACHE] * 2 * LAYERS)


@mlc.jit(specs=[mlc.Spec(("n",), "int64"), mlc.Spec((), "int64")])
def generate(prompt, limit):
    """The prompt, and what follows it up to the end of the answer."""
    caches = [np.zeros((KEY_HEADS, 0, WIDTH), np.float32) for _ in range(2 * LAYERS)]
    tokens = prompt
    for position in range(limit - 1):
        scores, *caches = model(tokens[position], *caches)
        if position + 1 == len(tokens):
            best = np.argmax(scores)
            if best == END:
                break
            tokens = np.append(tokens, best)
    return tokens


if __name__ == "__main__":
    question = sys.argv[1] if len(sys.argv) > 1 else "What is the capital of France?"
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    prompt = np.array(tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids)
    generate(prompt, 2)  # which compiles it
    start = time.perf_counter()
    tokens = generate(prompt, len(prompt) + 200)
    seconds = time.perf_counter() - start
    print(tokenizer.decode(tokens[len(prompt) :].tolist()))
    print(f"{len(tokens) / seconds:.0f} tokens a second")

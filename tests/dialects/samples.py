"""The IR in lit_tests/dialects/, which has every op, and seeded ways to damage it."""

import random
import re
from pathlib import Path

LIT_TESTS = Path(__file__).parents[2] / "lit_tests"
SAMPLES = {path.stem: path.read_text(encoding="utf-8") for path in sorted(LIT_TESTS.glob("dialects/*.mlir"))}

_TOKEN = re.compile(r'"[^"\n]*"|[%@^#!]?[A-Za-z_][\w.]*|%?\d+|->|\s+|.')
_ODD_TOKENS = [
    *("0", "-1", "1", "64", "9223372036854775807", "-9223372036854775808", "9" * 30, "1.5", "1e999", "0xFFFF", "?"),
    *(
        "index",
        "i1",
        "i0",
        "si8",
        "ui64",
        "bf16",
        "f64",
        "none",
        "unit",
        "true",
        "loc(unknown)",
        "%x#1",
        "%x:2",
        "^bb1",
    ),
    *("tensor<f32>", "tensor<?xi1>", "tensor<*xf32>", "tensor<0xi64>", "tensor<2xindex>", "tensor<2xtensor<f32>>"),
    *("vector<f32>", "vector<0xi1>", "memref<2xf32>", "complex<f32>", "!loop.slot", "!llvm.ptr", "() -> ()"),
    *("[]", "{}", "()", '""', '"\\00"', '"', "é", "\0", "{a}", "#ten.ints<[]>", "#ten.exprs<>", "dense<1>", "@f", "s3"),
]


def without_comments(source: str) -> str:
    return re.sub(r"^ *//.*\n", "", source, flags=re.MULTILINE)


def mutate(source: str, rng: random.Random) -> str:
    """The text with one line or one token dropped, repeated, moved or replaced, or cut short."""
    by_line = rng.random() < 0.15
    parts = source.splitlines(keepends=True) if by_line else _TOKEN.findall(source)
    here, there = (rng.choice([i for i, part in enumerate(parts) if part.strip()]) for _ in range(2))
    alike = [part for part in parts if _kind(part) == _kind(parts[here])]
    match rng.randrange(10):
        case 0:
            del parts[here]
        case 1:
            parts.insert(here, parts[here])
        case 2:
            parts[here], parts[there] = parts[there], parts[here]
        case 3:
            del parts[here : here + rng.choice([2, 3, 5, 9, len(parts)])]
        case 4 | 5:
            parts[here] = rng.choice(_ODD_TOKENS)
        case _:
            parts[here] = rng.choice(alike)
    return "".join(parts)


def _kind(token: str) -> tuple[str, bool]:
    return "a" if token[0].isalpha() else "0" if token[0].isdigit() else token[0], "." in token

"""The source of the program with a given seed.

A program is a module. Its function `program` is what gets jitted, and its generator `calls` gives the arguments of
each call, changing the captured state in between. The captured state is every global whose name is in capitals.
"""

import ast
import dataclasses
import random
import re

from tests.differential.plain import control, lists, writes
from tests.differential.plain import expressions as ex
from tests.differential.plain.draft import Draft, Size, Value, is_pythons

ROWS = Size("n", 3)
COLUMNS = Size("w", 2)
DTYPES = {"float64": 5, "int64": 4, "float32": 1.5, "int32": 1, "int8": 1, "uint8": 1}  # and their weights
LAYOUTS = {"C": 30, "F": 5, "strided": 4, "reversed": 3, "read-only": 1}
LARGE_SIZES = {0: 300, 1: 131, 2: 35}  # long enough for vectors, by the depth of the loops

_IMPORTS = """import math
from types import SimpleNamespace

import numpy as np

from tests.differential.plain.data import array, indices
"""
_CONTAINERS = {"STATE": "SimpleNamespace()", "CONFIG": "{}"}


def source(seed):
    """The same text for the same seed."""
    draft = _new_draft(random.Random(seed))
    inputs = list(draft.values)
    _write_function(draft, inputs)
    body = "\n".join([*draft.helpers, *draft.function.lines])
    used = [value for value in inputs if re.search(rf"(?<![\w.]){re.escape(value.text)}(?!\w)", body)]
    parameters = [value for value in used if not value.is_captured]
    captured = [value for value in used if value.is_captured]
    function = draft.function.text("program", [value.text for value in parameters])
    containers = [f"{name} = {text}" for name, text in _CONTAINERS.items() if name in body]
    parts = [_IMPORTS, *containers, *draft.helpers, *function, *_Calls(draft, parameters, captured).lines()]
    return ast.unparse(ast.parse("\n".join(parts))) + "\n"  # which drops the spare parentheses


def _new_draft(generator):
    """Each program has only some of the rules and inputs, so that those meet each other more often."""
    main, other = generator.choices(list(DTYPES), list(DTYPES.values()), k=2)
    rules = {rule: weight for rule, weight in (control.RULES | writes.RULES).items() if generator.random() < 0.7}
    rules |= {control.for_range: control.RULES[control.for_range], writes.new_scalar: 1}  # the last always applies
    rules[lists.log] = 8
    if generator.random() < 0.3:
        rules |= lists.RULES
    chances = {
        Value("idx", "int64", (ROWS,), is_writable=False): 0.4,
        Value("q", "float"): 0.6,
        Value("p", "int"): 1,
        Value("d", other, (ROWS,), is_assignable=True): 0.3,
        Value("m", main, (ROWS, generator.choice([ROWS, COLUMNS])), is_assignable=True): 0.45,
        Value("b", main, (ROWS,), is_assignable=True): 0.7,
        Value("a", main, (ROWS,), is_assignable=True): 1,
    }
    inputs = [value for value, chance in chances.items() if generator.random() < chance]
    if generator.random() < 0.35:
        inputs += generator.sample(_captured_values(main), 2)
    dtypes = [value.dtype for value in inputs if value.is_array and value.is_writable]
    return Draft(generator, rules, inputs, dtypes, budget=generator.choice([2, 2, 3, 3, 4, 5]))


def _captured_values(dtype):
    scalars = {"COUNT": "int", "SCALE": "float", "STATE.steps": "int", "STATE.rate": "float", "CONFIG['limit']": "int"}
    values = [Value(text, kind) for text, kind in scalars.items()]
    values += [Value(text, dtype, (ROWS,)) for text in ("TABLE", "STATE.buffer", "CONFIG['weights']")]
    values.append(Value("LOG", "int", is_list=True))
    return [dataclasses.replace(value, is_assignable=True, is_captured=True) for value in values]


def _write_function(draft, inputs):
    """It returns every name that it defines outside a block, and every parameter that it may have rebound."""
    for dtype in draft.random.sample(["int", "float", draft.dtypes[0]], draft.choose(1, 1, 2)):
        start = ex.literal(draft, dtype)
        draft.define("s", Value(start if is_pythons(dtype) else f"np.{dtype}({start})", dtype))
    if lists.grow in draft.rules:
        lists.new_list(draft)
    if draft.chance(0.2):
        array = draft.pick(lambda value: value.is_array and value.is_writable)
        draft.define("c", array.seen_as(ex.computed(draft, array), array.shape))
    if draft.chance(0.25):
        control.for_range(draft)
    while draft.budget > 0:
        draft.statement()
    body = "\n".join(draft.function.lines)
    rebound = [value for value in inputs if re.search(rf"^ +(\w+, )?{re.escape(value.text)}(, \w+)? = ", body, re.M)]
    results = [*draft.values[len(inputs) :], *(value for value in rebound if not value.is_captured)]
    for placeholder, in_scope in draft.early_returns.items():
        texts = [value.text if value in in_scope else _blank(value) for value in results]
        body = body.replace(placeholder, ", ".join(texts))
    draft.function.lines = body.splitlines()
    draft.line(f"return {', '.join(value.text for value in results)}")


def _blank(value):
    """What an early return gives for a name that is not defined yet."""
    if value.is_list:
        return "[]"
    if value.is_array:
        return f"np.zeros({(1,) * len(value.shape)}, np.{value.dtype})"
    return f"{value.dtype}(0)" if is_pythons(value.dtype) else f"np.{value.dtype}(0)"


class _Calls:
    """Writes the generator `calls`. Most programs keep their sizes, because each new size is compiled anew."""

    def __init__(self, draft, parameters, captured):
        self.draft = draft
        self.parameters = parameters
        self.captured = captured
        self.layouts = {value: self._layout() for value in parameters}
        self.is_aliased = draft.chance(0.15)
        self.sizes = {}

    def _layout(self):
        """NumPy's `ufunc.at` writes even a read-only array, so is no oracle for one."""
        layout = self.draft.weighted(LAYOUTS)
        has_ufunc_at = any(".at(" in text for text in (*self.draft.helpers, *self.draft.function.lines))
        return "C" if layout == "read-only" and has_ufunc_at else layout

    def _row_counts(self):
        draft = self.draft
        large = LARGE_SIZES.get(draft.deepest_loop, 10)
        if draft.chance(0.85):
            return [large if draft.chance(0.15) else draft.random.randint(3, 8)] * 3
        last = draft.choose(large, large, 9, 0, 1, 2)
        return [*draft.random.sample(range(3, 9), 4), last]

    def lines(self):
        names = [value.text for value in self.captured if value.text.isidentifier()]
        lines = [f"global {', '.join(names)}"] if names else []
        columns = self.draft.choose(2, 3, 4)
        for rows in self._row_counts():
            is_first = not self.sizes
            is_resized = self.sizes.get(ROWS) != rows
            self.sizes = {ROWS: rows, COLUMNS: columns}
            for value in self.captured:
                if is_first or (is_resized and value.is_array):
                    lines.append(f"{value.text} = {self._data(value)}")
                elif self.draft.chance(0.5):
                    is_in_place = value.is_array and self.draft.chance(0.6)
                    lines.append(f"{value.text}{'[:]' if is_in_place else ''} = {self._data(value)}")
            lines.append(f"yield [{', '.join(self._arguments())}]")
        return ["def calls():", *(f"    {line}" for line in lines)]

    def _arguments(self):
        draft = self.draft
        texts = {}
        for value in self.parameters:
            layout = self._layout() if draft.chance(0.04) else self.layouts[value]
            texts[value] = self._data(value, layout)
        vectors = [value for value in (*self.captured, *self.parameters) if value.shape == (ROWS,)]
        vectors = [value for value in vectors if value.is_writable and value.dtype == vectors[-1].dtype]
        if self.is_aliased and len(vectors) > 1 and vectors[-1] in texts and draft.chance(0.7):
            first = vectors[0]
            if first in texts:
                texts[first] = f"({first.text} := {texts[first]})"
            texts[vectors[-1]] = first.text + draft.weighted({"": 6, "[:]": 2, "[::-1]": 1})
        return texts.values()

    def _data(self, value, layout="C"):
        draft = self.draft
        if value.is_list:
            return "[]"
        if value.is_scalar:
            return str(draft.random.randint(-2, 9) if value.dtype == "int" else draft.random.randint(-6, 10) / 4)
        seed = draft.random.randrange(1000)
        if not value.is_writable:
            return f"indices({self.sizes[ROWS]}, {seed})"
        shape = tuple(self.sizes[size] for size in value.shape)
        return f"array({value.dtype!r}, {shape}, {seed}{'' if layout == 'C' else f', {layout!r}'})"

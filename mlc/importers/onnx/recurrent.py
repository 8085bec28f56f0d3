"""RNN, GRU and LSTM: one scan for each direction, after one product of the input with all of the gates' weights."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from mlc.base.errors import DomainError, UnsupportedError
from mlc.frontend import functions as fn
from mlc.frontend.control.loops import scan
from mlc.frontend.tracing import arguments
from mlc.frontend.tracing.promotion import at_least_float32
from mlc.frontend.tracing.tracer import Tracer
from mlc.importers.onnx.node import Node, rule

Activation: TypeAlias = Callable[[Tracer], Tracer]
Cell: TypeAlias = Callable[..., tuple[Tracer, ...]]
"""From the input's share of the gates and the states, to the next states. The first state is the output."""
Product: TypeAlias = Callable[[Tracer, int, bool], Tracer]
"""From some rows, a direction, and whether the rows are hidden states, to their share of all the gates."""

# Each activation comes with its defaults for alpha and beta, if it takes them.
_ACTIVATIONS: dict[str, tuple[Callable[[Tracer, float, float], Tracer], tuple[float, ...]]] = {
    "relu": (lambda x, alpha, beta: fn.maximum(x, 0), ()),
    "tanh": (lambda x, alpha, beta: fn.tanh(x), ()),
    "sigmoid": (lambda x, alpha, beta: fn.sigmoid(x), ()),
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "leakyrelu": (lambda x, alpha, beta: fn.where(x >= 0, x, alpha * x), (0.01,)),
    "thresholdedrelu": (lambda x, alpha, beta: fn.where(x > alpha, x, 0), (1.0,)),
    "scaledtanh": (lambda x, alpha, beta: alpha * fn.tanh(beta * x), (1.0, 1.0)),
    "hardsigmoid": (lambda x, alpha, beta: fn.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
    "elu": (lambda x, alpha, beta: fn.where(x >= 0, x, alpha * fn.expm1(x)), (1.0,)),
    "softsign": (lambda x, alpha, beta: x / (1 + abs(x)), ()),
    "softplus": (lambda x, alpha, beta: fn.logaddexp(x, 0), ()),
}


class _Layer:
    """The operands that the three operators share, checked, with time on the first axis."""

    def __init__(
        self, node: Node, gates: int, x: Tracer, w: Tracer, r: Tracer, b: Tracer | None, product: Product | None = None
    ) -> None:
        """Without a `product`, rows are multiplied by `w` and `r`."""
        self.product = product
        direction = node.choice("direction", "forward", "reverse", "bidirectional")
        self.node = node
        self.dtype = x.dtype
        self.is_batch_first = bool(node.integer("layout", 0))
        self.reverses = [False, True] if direction == "bidirectional" else [direction == "reverse"]
        self.x = self._time_first(at_least_float32(arguments.require_rank(x, node.operator, 3, 3)))
        self.hidden = arguments.require_rank(r, f"{node.operator}'s R", 3, 3).shape[2]
        self.width = gates * self.hidden
        self.w = self.parameter(w, "W", self.width, x.shape[2])
        self.r = self.parameter(r, "R", self.width, node.integer("hidden_size", self.hidden))
        self.b = self.parameter(b, "B", 2 * self.width)

    def _time_first(self, x: Tracer) -> Tracer:
        return x.swapaxes(0, 1) if self.is_batch_first else x

    def parameter(self, given: Tracer | None, name: str, *sizes: Any) -> Tracer:
        """An operand that is checked to hold an array of these sizes for each direction, or zeros if it is left out."""
        shape = (len(self.reverses), *sizes)
        if given is None:
            return fn.zeros(shape, self.x.dtype)
        return at_least_float32(arguments.with_shape(given, arguments.shape(shape), f"{name} and what it must be"))

    def activations(self, *defaults: str) -> list[list[Activation]]:
        """The activation functions of each direction. They take the node's alphas and betas in turn."""
        count = len(defaults)
        needed = len(defaults) * len(self.reverses)
        if len(names := self.node.texts("activations", defaults * len(self.reverses))) < needed:
            raise DomainError(f"{self.node.operator} needs {needed} activations, not {len(names)}")
        given = [iter(self.node.reals(name, [])) for name in ("activation_alpha", "activation_beta")]

        def bound(name: str) -> Activation:
            if name.lower() not in _ACTIVATIONS:
                raise UnsupportedError(f"the activation {name!r} is not supported")
            function, fallbacks = _ACTIVATIONS[name.lower()]
            alpha, beta = (next(given[k], fallbacks[k]) if k < len(fallbacks) else 0.0 for k in range(2))
            return lambda x: function(x, alpha, beta)

        return [[bound(name) for name in names[start : start + count]] for start in range(0, needed, count)]

    def clipped(self, x: Tracer) -> Tracer:
        return x.clip(-self.node.real("clip"), self.node.real("clip")) if "clip" in self.node else x

    def run(self, cells: Sequence[Cell], lengths: Tracer | None, *initial: Tracer | None) -> tuple[Tracer, ...]:
        """The outputs at every step, then each final state. Past a sequence's length, outputs are zeros."""
        steps, batch, _ = self.x.shape
        starts = [
            self.parameter(s if s is None else self._time_first(s), "a state", batch, self.hidden) for s in initial
        ]
        if lengths is not None:
            lengths = arguments.with_shape(lengths, self.x.sizes[1:2], "sequence_lens and the batch")[:, None]
            arguments.require((lengths >= 0) & (lengths <= steps), "a sequence's length is negative or too large")

        def sweep(k: int) -> tuple[Tracer, ...]:
            def step(states: tuple[Tracer, ...], now: tuple[Tracer, Tracer]) -> tuple[Any, Tracer]:
                given, time = now
                after = cells[k](given, *states)
                if lengths is None:
                    return after, after[0]
                kept = tuple(fn.where(time < lengths, new, old) for new, old in zip(after, states, strict=True))
                return kept, fn.where(time < lengths, after[0], 0)

            shares = self.x @ self.w[k].T if self.product is None else self.product(self.x, k, False)
            inputs = shares + self.b[k, : self.width]
            final, ys = scan(step, tuple(s[k] for s in starts), (inputs, fn.arange(steps)), reverse=self.reverses[k])
            return ys, *(state if lengths is None else fn.where(lengths > 0, state, 0) for state in final)

        ys, *finals = (
            fn.stack(parts, -3).astype(self.dtype) for parts in zip(*map(sweep, range(len(cells))), strict=True)
        )
        return fn.moveaxis(ys, 2, 0) if self.is_batch_first else ys, *map(self._time_first, finals)

    def recurrence(self, direction: int, start: int = 0, stop: int | None = None) -> Callable[[Tracer], Tracer]:
        """The function from a hidden state to its share, with the bias, of the gates from `start` up to `stop`."""
        rows = slice(start * self.hidden, self.width if stop is None else stop * self.hidden)
        bias = self.b[direction, self.width :][rows]
        if (product := self.product) is not None:
            return lambda h: product(h, direction, True)[:, rows] + bias
        weights = self.r[direction, rows].T
        return lambda h: h @ weights + bias


@rule("RNN")
def rnn(
    node: Node, x: Tracer, w: Tracer, r: Tracer, b: Tracer | None = None, lengths: Any = None, initial_h: Any = None
) -> tuple[Tracer, ...]:
    layer = _Layer(node, 1, x, w, r, b)

    def cell(direction: int, f: Activation) -> Cell:
        recurrence = layer.recurrence(direction)

        def step(given: Tracer, h: Tracer) -> tuple[Tracer]:
            return (f(layer.clipped(given + recurrence(h))),)

        return step

    return layer.run([cell(k, *fs) for k, fs in enumerate(layer.activations("Tanh"))], lengths, initial_h)


@rule("GRU")
def gru(
    node: Node, x: Tracer, w: Tracer, r: Tracer, b: Tracer | None = None, lengths: Any = None, initial_h: Any = None
) -> tuple[Tracer, ...]:
    layer = _Layer(node, 3, x, w, r, b)
    resets_last = node.integer("linear_before_reset", 0)
    split = 2 * layer.hidden

    def cell(direction: int, f: Activation, g: Activation) -> Cell:
        first = layer.recurrence(direction, 0, 3 if resets_last else 2)
        second = layer.recurrence(direction, 2)

        def step(given: Tracer, h: Tracer) -> tuple[Tracer]:
            mixed = first(h)
            update, reset = fn.split(f(layer.clipped(given[:, :split] + mixed[:, :split])), 2, 1)
            candidate = given[:, split:] + (reset * mixed[:, split:] if resets_last else second(reset * h))
            return ((1 - update) * g(layer.clipped(candidate)) + update * h,)

        return step

    return layer.run([cell(k, *fs) for k, fs in enumerate(layer.activations("Sigmoid", "Tanh"))], lengths, initial_h)


@rule("LSTM")
def lstm(
    node: Node,
    x: Tracer,
    w: Tracer,
    r: Tracer,
    b: Tracer | None = None,
    lengths: Tracer | None = None,
    initial_h: Tracer | None = None,
    initial_c: Tracer | None = None,
    p: Tracer | None = None,
    *,
    product: Product | None = None,
) -> tuple[Tracer, ...]:
    layer = _Layer(node, 4, x, w, r, b, product)

    def cell(direction: int, f: Activation, g: Activation, squash: Activation) -> Cell:
        recurrence = layer.recurrence(direction)
        peepholes = None if p is None else fn.split(layer.parameter(p, "P", 3 * layer.hidden)[direction], 3)

        def step(given: Tracer, h: Tracer, c: Tracer) -> tuple[Tracer, Tracer]:
            sums = fn.split(given + recurrence(h), 4, 1)  # for the input, output and forget gates, and the cell

            def gate(k: int, c: Tracer) -> Tracer:
                return f(layer.clipped(sums[k] if peepholes is None else sums[k] + peepholes[k] * c))

            admitted = gate(0, c)
            kept = 1 - admitted if node.integer("input_forget", 0) else gate(2, c)
            c = kept * c + admitted * g(layer.clipped(sums[3]))
            return gate(1, c) * squash(c), c

        return step

    cells = [cell(k, *fs) for k, fs in enumerate(layer.activations("Sigmoid", "Tanh", "Tanh"))]
    return layer.run(cells, lengths, initial_h, initial_c)

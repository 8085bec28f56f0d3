"""Models that keep state. Each function gives the subgraphs of one.

The `form` of a layer is "float", "symmetric" or "asymmetric" for int8 weights between floats, or "integer".
"""

import numpy as np

from tests.importers.tflite.building import Graph, Operator, Tensor, constant, fed, result, state

TANH, RELU = 4, 1


def like(random, array):
    """Another input of the same type."""
    if array.dtype.kind == "f":
        return random.standard_normal(array.shape).astype(array.dtype)
    if array.dtype.kind == "b":
        return np.asarray(random.random(array.shape) < 0.5)
    return np.asarray(random.randint(-128, 128, array.shape), array.dtype)


def _floats(random, *shape):
    return constant(0.4 * like(random, np.zeros(shape, "float32")))


def _integers(random, shape, dtype, most, scale):
    return constant(random.randint(-most, most + 1, shape).astype(dtype), scale * random.uniform(0.5, 1.5))


def _weights(random, form, *shape):
    return _floats(random, *shape) if form == "float" else _integers(random, shape, "int8", 127, 0.004)


def _input(random, form, *shape):
    if form == "integer":
        return fed(like(random, np.zeros(shape, "int8")), random.uniform(0.01, 0.03), random.randint(-20, 20))
    return fed(like(random, np.zeros(shape, "float32")))


def _layer(operator, operands, output, table, options, intermediates=()):
    return [Graph([Operator(operator, operands, [output], (table, options), intermediates)], operands[:1], [output])]


def _sequence(operator, batch, steps, time_major):
    """The leading sizes of the input, and the options that describe them."""
    if not operator.startswith("UNIDIRECTIONAL"):
        return (batch,), {}
    return (steps, batch) if time_major else (batch, steps), {"timeMajor": time_major}


def rnn(random, form="float", *, operator="UNIDIRECTIONAL_SEQUENCE_RNN", batch=2, steps=3, time_major=False):
    leading, options = _sequence(operator, batch, steps, time_major)
    weights = _weights(random, form, 5, 3), _weights(random, form, 5, 5), _floats(random, 5)
    options |= {"fusedActivationFunction": TANH, "asymmetricQuantizeInputs": form == "asymmetric"}
    operands = [_input(random, form, *leading, 3), *weights, state(batch, 5)]
    return _layer(operator, operands, result(), "RNN" if operator == "RNN" else "SequenceRNN", options)


def svdf(random, form="float", *, operator="SVDF", batch=2, rank=2, memory=3):
    filters, options = 4 * rank, {"rank": rank, "fusedActivationFunction": RELU}
    operands, output = [_input(random, form, batch, 5), _weights(random, form, filters, 5)], result()
    if form == "integer":
        operands += [_integers(random, (filters, memory), "int16", 5000, 1e-4), _integers(random, 4, "int32", 10**6, 1)]
        operands.append(state(batch, filters * memory, dtype="int16", scale=0.0007))
        output = result("int8", 0.02, -11)
    else:
        operands += [_weights(random, form, filters, memory), _floats(random, 4), state(batch, filters * memory)]
    return _layer(operator, operands, output, "SVDF", options | {"asymmetricQuantizeInputs": form == "asymmetric"})


def lstm(
    random, form="float", *, operator="UNIDIRECTIONAL_SEQUENCE_LSTM", batch=2, steps=3, units=6, width=3,
    time_major=False, coupled=False, peephole=False, norm=False, projection=False, clip=0.0, cell_bits=4,
):  # fmt: skip
    is_integer, outputs = form == "integer", units
    if projection and not (is_integer and peephole):  # there, LiteRT takes the two widths to be equal
        outputs = 4

    def gates(make, count=4, is_used=True):
        return [make() if is_used and (gate or not coupled) else None for gate in range(count)]

    def coefficients():
        return _integers(random, units, "int16", 30000, 3e-5)

    def bias(size=units):
        return (
            _integers(random, size, "int32", 10**6 if norm and size == units else 3000, 1)
            if is_integer
            else _floats(random, size)
        )

    leading, options = _sequence(operator, batch, steps, time_major)
    operands = [_input(random, form, *leading, width)]
    operands += gates(lambda: _weights(random, form, units, width))
    operands += gates(lambda: _weights(random, form, units, outputs))
    operands += gates(coefficients if is_integer else lambda: _weights(random, form, units), 3, peephole)
    operands += gates(bias)
    operands += [_weights(random, form, outputs, units), bias(outputs)] if projection else [None, None]
    output, intermediates = result(), []
    if is_integer:
        hidden = result("float32" if coupled else "int8", random.uniform(0.004, 0.008), random.randint(-9, 9))
        output = result("int8", 0.005, 7) if projection else result("int8", hidden.scale, hidden.zero)
        intermediates = [*(result("int16", random.uniform(1e-4, 4e-4)) for _ in range(4)), hidden]
        operands.append(state(batch, outputs, dtype="int8", scale=output.scale, zero=output.zero))
        operands.append(state(batch, units, dtype="int16", scale=2.0 ** (cell_bits - 15)))
    else:
        operands += [state(batch, outputs), state(batch, units)]
    operands += gates(coefficients if is_integer else lambda: _floats(random, units), 4, norm)
    options |= {"fusedActivationFunction": TANH, "cellClip": clip, "projClip": clip / 2}
    options["asymmetricQuantizeInputs"] = form == "asymmetric"
    table = "LSTM" if operator == "LSTM" else "UnidirectionalSequenceLSTM"
    return _layer(operator, operands, output, table, options, intermediates)


def handle():
    return Tensor("resource", fields={"shape": []})


class Block:
    """The operators of a subgraph, in order."""

    def __init__(self):
        self.operators = []

    def add(self, name, /, *operands, out=None, table=None, **options):
        output = out or result()
        self.operators.append(Operator(name, operands, [output], table and (table, options)))
        return output

    def variable(self, name):
        return self.add("VAR_HANDLE", out=handle(), table="VarHandle", sharedName=name, container="")

    def read(self, variable, dtype="float32"):
        return self.add("READ_VARIABLE", variable, out=result(dtype))

    def assign(self, variable, value):
        self.operators.append(Operator("ASSIGN_VARIABLE", [variable, value], []))

    def graph(self, inputs, outputs):
        return Graph(self.operators, inputs, outputs)


def initialized(**initial):
    """A first subgraph that has called the second, and the second, which gives variables these values."""
    main, once = Block(), Block()
    main.operators.append(Operator("CALL_ONCE", [], [], ("CallOnce", {"initSubgraphIndex": 1})))
    for name, value in initial.items():
        once.assign(once.variable(name), constant(value))
    return main, once.graph([], [])


def running_total():
    """Its results are the total before the call, and the input times a variable that never changes."""
    (main, once), x = initialized(total=[1.0, 2.0, 3.0], gain=[0.5]), fed(np.float32([1, -1, 4]))
    total = main.variable("total")
    before = main.read(total)
    scaled = main.add("MUL", x, main.read(main.variable("gain")))
    main.assign(total, main.add("ADD", before, x))
    return [main.graph([x], [main.add("NEG", before), scaled]), once]


def history():
    """A variable that grows in every call."""
    (main, once), x = initialized(seen=[7.0]), fed(np.float32([1, -1]))
    seen = main.variable("seen")
    main.assign(seen, longer := main.add("CONCATENATION", main.read(seen), x, table="Concatenation", axis=0))
    return [main.graph([x], [longer]), once]


def conditional_total():
    """One branch gets the handle as an operand, and adds to the variable. The other finds it by name, and reads it."""
    (main, once), flag, x = initialized(total=[1.0, 2.0]), fed(np.array([True])), fed(np.float32([1, -1]))
    total = main.variable("total")
    main.add("IF", flag, total, x, table="If", thenSubgraphIndex=2, elseSubgraphIndex=3)
    adding, keeping = Block(), Block()
    given, others = [handle(), fed(x.array)], [handle(), fed(x.array)]
    adding.assign(given[0], summed := adding.add("ADD", adding.read(given[0]), given[1]))
    kept = keeping.add("NEG", keeping.read(keeping.variable("total")))
    first = main.graph([flag, x], [main.add("NEG", main.read(total))])
    return [first, once, adding.graph(given, [summed]), keeping.graph(others, [kept])]


def looping_total():
    """A loop of three iterations, each of which halves the variable and adds the input."""
    (main, once), x = initialized(total=[1.0, 2.0]), fed(np.float32([1, -1]))
    total, options = main.variable("total"), ("While", {"condSubgraphIndex": 2, "bodySubgraphIndex": 3})
    main.operators.append(Operator("WHILE", [np.int32(0), x], [result("int32"), result()], options))
    test, body = Block(), Block()
    tested, given = ([fed(np.int32(0)), fed(x.array)] for _ in range(2))
    goes_on = test.add("LESS", tested[0], 3, out=result("bool"))
    inner = body.variable("total")
    body.assign(inner, body.add("ADD", body.add("MUL", body.read(inner), 0.5), given[1]))
    count = body.add("ADD", given[0], 1, out=result("int32"))
    first = main.graph([x], [main.add("NEG", main.read(total))])
    return [first, once, test.graph(tested, [goes_on]), body.graph(given, [count, given[1]])]

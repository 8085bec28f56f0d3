"""Expressions of a wanted type, each with one right answer to the bit.

Three things have no single answer under jit, and are written so that they do not show:

- A sum of floats may add in any order, so only whole numbers too small to round are summed.
- A minimum or a maximum of arrays may give either zero, so 0.0 is added to it.
- A float that is out of an integer's range has no defined cast, so floats reach integers only through Python's `int`.
"""

from tests.differential.plain.draft import Size, Value, fixed, is_float, is_pythons

_TRIES = 12  # to come upon a view of a wanted shape

# Scalars


def literal(draft, dtype):
    """A Python number that the dtype can hold."""
    if is_float(dtype):
        return draft.choose("0.0", "0.5", "1.0", "1.5", "2.0", "-0.25", "-1.0", "3.0")
    return draft.choose("0", "1", "1", "2", "2", "3", "5", "7" if dtype == "uint8" else "-2")


def any_dtype(draft):
    return draft.choose("int", "int", "float", *draft.dtypes)


def length(array, axis=0):
    return f"len({array.text})" if axis == 0 else f"{array.text}.shape[{axis}]"


def position(draft, array, axis=0):
    """An index into an axis, which is nearly always in range."""
    size = array.shape[axis]
    if draft.is_risky():
        return scalar(draft, "int", 1)
    counter = draft.pick(lambda value: value.below in (size, size.shortened()))
    if counter and draft.chance(0.85):
        forms = ["{}", "{}", "{}", "{} - 1", "-1 - {}"]
        return draft.choose(*forms, *(["{} + 1"] * 3 if counter.below != size else [])).format(counter.text)
    if size.least and draft.chance(0.5):
        return str(draft.random.randrange(-size.least, size.least))
    return f"{scalar(draft, 'int', 0)} % {length(array, axis)}"


def has_elements(value):
    return value.is_array and all(size.least for size in value.shape)


def element(draft, array):
    positions = [position(draft, array, axis) for axis in range(len(array.shape))]
    separator = "][" if draft.chance(0.2) else ", "
    return f"{array.text}[{separator.join(positions)}]"


def scalar(draft, dtype, depth=2):
    """An expression of exactly this type, which needs no more parentheses."""
    if depth == 0 or draft.chance(0.25):
        return _leaf(draft, dtype)
    forms = {_arithmetic: 6, _division: 2, _selection: 2, _conversion: 2}
    return draft.weighted(forms)(draft, dtype, depth - 1)


def _leaf(draft, dtype):
    named = draft.pick(lambda value: value.is_scalar and value.dtype == dtype)
    if is_pythons(dtype):
        return named.text if named and draft.chance(0.8) else f"({literal(draft, dtype)})"
    array = draft.pick(lambda value: has_elements(value) and value.dtype == dtype)
    if named and (not array or draft.chance(0.5)):
        return named.text
    return element(draft, array) if array else f"np.{dtype}({literal(draft, dtype)})"


def operand(draft, dtype, depth=1):
    """A scalar that leaves the dtype of the other operand as it is: one of that dtype, or a Python number."""
    if is_pythons(dtype) or draft.chance(0.55):
        return scalar(draft, dtype, depth)
    if is_float(dtype):
        return scalar(draft, draft.choose("float", "int"), 0)
    is_narrow = dtype in ("int8", "uint8")
    return f"({scalar(draft, 'int', 0)} % 100)" if is_narrow and not draft.is_risky() else scalar(draft, "int", 0)


def operator(draft, dtype):
    if is_float(dtype) or draft.chance(0.85):
        return draft.choose("+", "+", "-", "*")
    return draft.choose("&", "|", "^")


def _arithmetic(draft, dtype, depth):
    operands = [scalar(draft, dtype, depth), operand(draft, dtype, depth)]
    draft.random.shuffle(operands)
    return f"({operands[0]} {operator(draft, dtype)} {operands[1]})"


def divisor(draft, dtype):
    """Only Python's own numbers raise if it is zero."""
    if draft.chance(0.1 if is_pythons(dtype) else 0.3):
        return scalar(draft, dtype, 0)
    if is_float(dtype):
        return draft.choose("2.0", "4", "-0.5", "3.0")
    return draft.choose("2", "3", "4" if dtype == "uint8" else "-3", f"({scalar(draft, 'int', 0)} % 3 + 1)")


def division_operator(draft, dtype):
    return draft.choose("/", "/", "/", "%", "//") if is_float(dtype) else draft.choose("//", "%")


def _division(draft, dtype, depth):
    return f"({scalar(draft, dtype, depth)} {division_operator(draft, dtype)} {divisor(draft, dtype)})"


def _selection(draft, dtype, depth):
    first = scalar(draft, dtype, depth)
    form = draft.choose("if", "if", "min", "max", "and", "or", "abs", "-")
    if form in ("abs", "-"):
        return f"({form}({first}))"
    second = scalar(draft, dtype, 0)
    if form == "if":
        return f"({first} if {condition(draft, 0)} else {second})"
    return f"{form}({first}, {second})" if form in ("min", "max") else f"({first} {form} {second})"


def _conversion(draft, dtype, depth):
    """A scalar that is made from another type of value."""
    array = view(draft, lambda value: is_pythons(dtype) or value.dtype == dtype)
    if array is None:
        return _leaf(draft, dtype)
    if dtype == "int":
        return _integer_from(draft, array, depth)
    if dtype == "float":
        return f"float({scalar(draft, draft.choose('int', array.dtype), depth)})"
    if has_elements(array) and draft.chance(0.5):
        return _with_one_zero(f"{array.text}.{draft.choose('min', 'max')}()", dtype)
    if is_float(dtype):
        return _with_one_zero(f"np.floor(np.clip({array.text}, -64, 64)).sum()", dtype)
    return f"{array.text}.sum()" if dtype == "int64" else f"np.{dtype}({scalar(draft, 'int', depth)} % 100)"


def _integer_from(draft, array, depth):
    form = draft.choose("size", "count", "bool", "element", "element")
    if form == "size":
        return length(array, draft.random.randrange(len(array.shape)))
    if form == "count":
        return f"int({mask(draft, array)}.sum())"
    if form == "bool":
        return f"int(bool({condition(draft, 0)}))"
    number = scalar(draft, array.dtype, depth)
    if is_float(array.dtype):
        return f"{draft.choose('int', 'round', 'math.floor')}(min(max(float({number}), -99.0), 99.0))"
    return f"({draft.choose('int({})', '{}.item()').format(number)} % 13)"


def _with_one_zero(text, dtype):
    return f"({text} + 0.0)" if is_float(dtype) else text


def stored(draft, dtype):
    """A scalar to store in an array. The store converts it, so it may be a Python number on some paths only."""
    if draft.chance(0.15):
        return f"{draft.choose('min', 'max')}({scalar(draft, dtype, 1)}, {literal(draft, dtype)})"
    return scalar(draft, dtype) if draft.chance(0.7) else operand(draft, dtype)


def bounded(draft, dtype, depth=2):
    """A scalar to keep in a name. A Python int is reduced, so that no loop can take it out of 64 bits."""
    text = scalar(draft, dtype, depth)
    is_reduced = dtype == "int" and not text.isidentifier()
    return f"{text} % {draft.choose('7', '11', '16', '23 - 5')}" if is_reduced else text


# Conditions


def comparison(draft):
    return draft.choose("<", "<", "<=", ">", ">", ">=", "==", "!=")


def condition(draft, depth=1):
    """Anything that `if` can test."""
    form = draft.weighted({"compare": 8, "parity": 2, "chain": 1, "array": 1, "logic": 4 * depth, "items": depth / 2})
    dtype = draft.pick(lambda value: not value.is_list).dtype
    if form == "logic":
        left = condition(draft, depth - 1)
        word = draft.choose("and", "or", "and not", "not")
        return f"(not {left})" if word == "not" else f"({left} {word} {condition(draft, depth - 1)})"
    if form == "parity":
        return f"({scalar(draft, 'int', 0)} % {draft.choose('2', '3 == 0', '2 == 0')})"
    if form == "chain":
        middle = scalar(draft, dtype, depth)
        return f"({literal(draft, dtype)} {comparison(draft)} {middle} {comparison(draft)} {operand(draft, dtype, 0)})"
    if form == "array" and (array := view(draft)):
        return f"{mask(draft, array)}.{draft.choose('any', 'all')}()"
    if form == "items" and (array := view(draft, rank=1)):
        item = draft.name("e")
        test = f"{item} {comparison(draft)} {literal(draft, array.dtype)}"
        return f"{draft.choose('any', 'all')}([{test} for {item} in {array.text}])"
    left = scalar(draft, dtype, depth)
    right = operand(draft, dtype, 0)
    if right == left or draft.chance(0.5):
        right = literal(draft, dtype)
    return f"({left} {comparison(draft)} {right})"


def mask(draft, array):
    """Bools in the shape of an array."""
    other = view(draft, shape=array.shape) if draft.chance(0.4) else None
    tested = other or array
    right = literal(draft, tested.dtype) if draft.chance(0.7) else operand(draft, tested.dtype, 0)
    return f"({tested.text} {comparison(draft)} {right})"


# Arrays


def _slice(draft, size):
    """The text of a slice of an axis, and the size that it leaves."""
    form = draft.weighted({"all": 3, "shorter": 5, "half": 1.5, "two": 1 if size.least >= 2 else 0, "run-time": 1.5})
    if form == "shorter":
        return draft.choose("1:", ":-1", "1:", ":-1", "-2::-1", ":0:-1"), size.shortened()
    if form == "half":
        return draft.choose("::2", "::-2"), size.halved()
    if form == "two":
        return draft.choose(":2", "-2:", "1::-1"), fixed(2)
    bound = draft.pick(lambda value: value.is_scalar and value.dtype == "int" and not value.is_assignable)
    if form == "run-time" and bound:
        text = draft.choose(":{}", "{}:", "{}::-1", "1:{}:2", "{0}:{0} + 2").format(bound.text)
        return text, Size(f"({size.name})[{text}]", 0)
    return draft.choose(":", "::-1", "::-1"), size


def sliced(draft, array):
    texts, sizes = zip(*(_slice(draft, size) for size in array.shape), strict=True)
    return array.seen_as(f"{array.text}[{', '.join(texts)}]", sizes)


def _viewed(draft, array):
    """One more step of a view. NumPy makes a copy instead for `reshape` and `ravel` of some layouts."""
    text = array.text
    if draft.chance(0.8 if len(array.shape) == 1 else 0.3):
        return sliced(draft, array)
    if len(array.shape) == 1:
        if draft.chance(0.3):
            return array.seen_as(text + draft.choose("[:, None]", ".reshape(-1, 1)"), [*array.shape, fixed(1)])
        return array.seen_as(text + draft.choose(".ravel()", ".reshape(-1)", "[...]"), array.shape)
    rows, columns = array.shape
    form = draft.choose("transpose", "row", "row", "column", "column", "flat", "reshape")
    if form == "row" and rows.least:
        return array.seen_as(f"{text}[{position(draft, array, 0)}]", [columns])
    if form == "column" and columns.least:
        return array.seen_as(f"{text}[:, {position(draft, array, 1)}]", [rows])
    if form == "flat":
        return array.seen_as(text + draft.choose(".ravel()", ".reshape(-1)"), [rows.times(columns)])
    if form == "reshape":
        return array.seen_as(f"{text}.reshape({length(array, 1)}, {length(array, 0)})", [columns, rows])
    return array.seen_as(f"{text}.T", [columns, rows])


def view(draft, test=lambda value: True, *, shape=None, rank=None):
    """An array in scope that passes the test, or a view of it. None if none turns up with the shape or the rank."""
    for _ in range(_TRIES):
        array = draft.pick(lambda value: value.is_array and test(value))
        if array is None:
            return None
        for _ in range(draft.choose(0, 0, 1, 1, 1, 2)):
            array = _viewed(draft, array)
        if shape in (None, array.shape) and rank in (None, len(array.shape)):
            return array
    return None


def _converts(source, dtype):
    return is_float(dtype) or not is_float(source)


def like(draft, array, depth=1):
    """The text of an array with the same shape and dtype. It may be a view, and may overlap the given one."""
    if depth and draft.chance(0.6):
        return computed(draft, array, depth - 1)
    other = view(draft, lambda value: _converts(value.dtype, array.dtype), shape=array.shape)
    if other is None or other.text == array.text:
        return array.text + draft.choose("", "[::-1]")
    return other.text if other.dtype == array.dtype else f"{other.text}.astype(np.{array.dtype})"


def computed(draft, array, depth=0):
    """The text of a new array with the same shape and dtype."""
    dtype = array.dtype
    first = like(draft, array, depth)
    form = draft.weighted({"arrays": 5, "scalar": 4, "copy": 2, "where": 1, "extreme": 1, "filled": 1, "running": 0.5})
    if form == "arrays":
        return f"({first} {operator(draft, dtype)} {like(draft, array, 0)})"
    if form == "scalar":
        return f"({first} {operator(draft, dtype)} {operand(draft, dtype, 0)})"
    if form == "where":
        return f"np.where({mask(draft, array)}, {first}, {literal(draft, dtype)})"
    if form == "extreme":
        return _with_one_zero(f"np.{draft.choose('minimum', 'maximum')}({first}, {like(draft, array, 0)})", dtype)
    if form == "filled":
        return draft.choose(f"np.zeros_like({first})", f"np.ones({array.text}.shape, np.{dtype})")
    if form == "running" and not is_float(dtype):
        return f"np.cumsum({first}, axis=0, dtype=np.{dtype})"
    return draft.choose("{}.copy()", "np.array({})", "{}.astype(np.{})").format(first, dtype)


def selected(draft, array):
    """A new array of the elements or rows that a mask or an array of indices picks, and the text of that index."""
    rows = array.shape[0]
    indices = draft.pick(lambda value: value.text == "idx" and value.shape == (rows,))
    if indices and draft.chance(0.7):
        index = indices.text + draft.choose("", "", "[::-1]")
        shape = array.shape
    elif rows.least >= 2 and draft.chance(0.3):
        index = f"[{position(draft, array)}, {position(draft, array)}]"
        shape = (fixed(2), *array.shape[1:])
    else:
        index = mask(draft, array)
        shape = (Size(draft.name("count"), 0),)
    return Value(f"{array.text}[{index}]", array.dtype, shape), index

"""Rules for statements that assign names and write arrays. Each gives False if it finds no operands."""

from tests.differential.plain import expressions as ex
from tests.differential.plain.draft import Value, is_float


def is_writable(value):
    return value.is_writable


def new_scalar(draft):
    dtype = ex.any_dtype(draft)
    draft.define("s", Value(ex.bounded(draft, dtype), dtype))


def update(draft, name, text):
    """Fold a scalar of the name's own type into it."""
    if name.dtype == "int":
        draft.line(f"{draft.target(name)} = ({name.text} * 3 + {text}) % 101")
    else:
        draft.line(f"{draft.target(name)} {draft.choose('+', '+', '-')}= {text}")


def keep(draft, value):
    """Let a scalar have a lasting effect: fold it into a name, store it in an array, or else print it."""
    name = draft.pick(lambda each: each.is_scalar and each.is_assignable and each.dtype == value.dtype)
    array = draft.pick(lambda each: ex.has_elements(each) and each.is_writable and _can_store(each, value))
    if name and (not array or draft.chance(0.7)):
        update(draft, name, value.text)
    elif array:
        draft.line(f"{ex.element(draft, array)} {draft.choose('=', '+=')} {value.text}")
    else:
        draft.line(f"print({value.text})")


def _can_store(array, value):
    if value.dtype in ("int", "float"):
        return is_float(array.dtype) or (value.dtype, array.dtype) == ("int", "int64")
    return array.dtype == value.dtype


def assign_scalar(draft):
    name = draft.pick(lambda value: value.is_scalar and value.is_assignable)
    if name is None:
        return False
    other = draft.pick(lambda value: value.is_scalar and value.is_assignable and value.dtype == name.dtype)
    form = draft.choose("assign", "fold", "fold", "divide", "unpack")
    if form == "unpack" and other != name:
        draft.line(f"{draft.target(name)}, {draft.target(other)} = {other.text}, {ex.bounded(draft, name.dtype, 1)}")
    elif form == "assign":
        draft.line(f"{draft.target(name)} = {ex.bounded(draft, name.dtype)}")
    elif form == "divide":
        draft.line(f"{draft.target(name)} {ex.division_operator(draft, name.dtype)}= {ex.divisor(draft, name.dtype)}")
    elif name.dtype == "int" and draft.chance(0.6):
        draft.line(f"{draft.target(name)} += {draft.choose('1', ex.bounded(draft, 'int', 1) + ' % 5')}")
    else:
        update(draft, name, ex.operand(draft, name.dtype, 2))


def large_integer(draft):
    """A Python int that leaves 64 bits for some values. It has a name, which is how the oracle notices."""
    large = draft.name("large")
    draft.line(f"{large} = {ex.scalar(draft, 'int', 0)} {draft.choose('* 2**60', '<< 60', '+ (2**63 - 7)')}")
    keep(draft, Value(f"{large} % 13", "int"))


def mixed_scalar(draft):
    """A number that is Python's on one path and NumPy's on the other, which promotion and division tell apart."""
    dtype = draft.choose(*draft.dtypes)
    numpys = ex.scalar(draft, dtype, 0)
    pythons = draft.choose("0.1", "0.1", "0.0") if is_float(dtype) else draft.choose("100", "3", "0")
    mixed = draft.choose(f"max({numpys}, {pythons})", f"({numpys} if {ex.condition(draft, 0)} else {pythons})")
    narrow = "np.float32(3)" if is_float(dtype) else "np.int8(100)"
    draft.line(f"print({draft.choose(f'{narrow} * {mixed}', f'{narrow} + {mixed}', f'7 // {mixed}')})")


def _assignment(draft, dtype):
    return draft.choose("=", f"{ex.operator(draft, dtype)}=")


def write_element(draft, array=None):
    array = array or draft.pick(lambda value: ex.has_elements(value) and value.is_writable)
    if array is None:
        return False
    target = ex.element(draft, array)
    if draft.chance(0.12):
        other = ex.element(draft, array)
        draft.line(f"{target}, {other} = {other}, {target}")
    elif draft.chance(0.06):
        draft.line(
            f"{array.text}.flat[{ex.scalar(draft, 'int', 0)} % {array.text}.size] = {ex.literal(draft, 'uint8')}"
        )
    else:
        draft.line(f"{target} {_assignment(draft, array.dtype)} {ex.stored(draft, array.dtype)}")


def write_slice(draft, array=None):
    array = array or ex.view(draft, is_writable)
    if array is None:
        return False
    part = ex.sliced(draft, array)
    source = ex.like(draft, part) if draft.chance(0.75) else ex.operand(draft, part.dtype)
    draft.line(f"{part.text} {_assignment(draft, part.dtype)} {source}")


def write_overlapping(draft):
    """A write whose source is its own target, shifted or reversed."""
    array = ex.view(draft, is_writable)
    if array is None:
        return False
    target, source = draft.choose(("1:", ":-1"), ("1:", ":-1"), (":-1", "1:"), (":", "::-1"), ("2:", ":-2"))
    scaling = draft.choose("", " * 2", " + 1")
    draft.line(f"{array.text}[{target}] {_assignment(draft, array.dtype)} {array.text}[{source}]{scaling}")


def write_whole(draft, array=None):
    array = array or draft.pick(lambda value: value.is_array and value.is_assignable and value.is_writable)
    if array is None:
        return False
    if draft.chance(0.15):
        change = f"{ex.division_operator(draft, array.dtype)}= {ex.divisor(draft, array.dtype)}"
    else:
        source = ex.like(draft, array) if draft.chance(0.6) else ex.operand(draft, array.dtype)
        change = f"{ex.operator(draft, array.dtype)}= {source}"
    draft.line(f"{draft.target(array)} {change}")


def write_by_call(draft):
    array = ex.view(draft, is_writable)
    if array is None:
        return False
    form = draft.choose("out", "out", "out", "where", "fill", "copyto", "sort")
    if form == "fill":
        draft.line(f"{array.text}.fill({ex.operand(draft, array.dtype)})")
    elif form == "copyto":
        draft.line(f"np.copyto({array.text}, {ex.like(draft, array)}, where={ex.mask(draft, array)})")
    elif form == "sort" and not is_float(array.dtype):  # floats may have their zeros in either order
        draft.line(f"{array.text}.sort()")
    else:
        second = ex.like(draft, array, 0) if draft.chance(0.6) else ex.operand(draft, array.dtype, 0)
        options = f"out={array.text}" + (f", where={ex.mask(draft, array)}" if form == "where" else "")
        draft.line(f"np.{draft.choose('add', 'subtract', 'multiply')}({ex.like(draft, array, 0)}, {second}, {options})")


def write_selection(draft):
    array = ex.view(draft, is_writable)
    if array is None:
        return False
    part, index = ex.selected(draft, array)
    if draft.chance(0.5):
        source = ex.operand(draft, array.dtype)
    elif part.shape == array.shape:
        source = ex.like(draft, array)
    else:
        source = f"{ex.like(draft, array, 0)}[{index}]"
    if not index.startswith("(") and draft.chance(0.3):
        draft.line(f"np.add.at({array.text}, {index}, {source})")
    else:
        draft.line(f"{part.text} {_assignment(draft, array.dtype)} {source}")


def write_to(draft, array):
    """Write a named array in one way or another."""
    ways = [write_slice, write_whole, *([write_element] if ex.has_elements(array) else [])]
    draft.choose(*ways)(draft, array)


def _then_write(draft, name, source):
    """Write one of two arrays that may share memory, which shows whether they do."""
    written = draft.choose(name, name, source)
    if written.is_writable and draft.chance(0.8):
        write_to(draft, written) if written.is_assignable else write_slice(draft, written)


def name_view(draft):
    array = ex.view(draft)
    if array is None:
        return False
    _then_write(draft, draft.define("v", array), array)


def name_copy(draft):
    array = ex.view(draft)
    if array is None:
        return False
    is_selection = draft.chance(0.3)
    copy = ex.selected(draft, array)[0] if is_selection else Value(ex.computed(draft, array), array.dtype, array.shape)
    _then_write(draft, draft.define("c", copy), array)


def _alike(draft, array):
    """A writable array or view with the same shape and dtype."""
    other = ex.view(draft, lambda value: value.is_writable and value.dtype == array.dtype, shape=array.shape)
    is_another = other is not None and other.text != array.text
    return other if is_another else array.seen_as(array.text + draft.choose("[::-1]", ".copy()"), array.shape)


def pick_array(draft):
    """A name that stands for one of two arrays."""
    first = ex.view(draft, is_writable)
    if first is None:
        return False
    text = f"{first.text} if {ex.condition(draft, 0)} else {_alike(draft, first).text}"
    _then_write(draft, draft.define("v", first.seen_as(text, first.shape)), first)


def _is_local_array(value):
    return value.is_array and value.is_assignable and value.is_writable and not value.is_captured


def rebind_array(draft):
    """A captured name gets only new arrays, so that the arguments of one call do not live on into the next."""
    name = draft.pick(lambda value: value.is_array and value.is_assignable and value.is_writable)
    if name is None:
        return False
    is_new = name.is_captured or draft.chance(0.5)
    draft.line(f"{draft.target(name)} = {ex.computed(draft, name) if is_new else _alike(draft, name).text}")
    if draft.chance(0.5):
        write_to(draft, name)


def swap_arrays(draft):
    first = draft.pick(_is_local_array)
    if first is None:
        return False
    kind = (first.dtype, first.shape)
    second = draft.pick(lambda value: _is_local_array(value) and value != first and (value.dtype, value.shape) == kind)
    if second is None:
        return False
    if draft.chance(0.7):
        write_to(draft, first)
    draft.line(f"{draft.target(first)}, {draft.target(second)} = {second.text}, {first.text}")


RULES = {
    new_scalar: 1.5,
    assign_scalar: 5,
    large_integer: 0.15,
    mixed_scalar: 0.5,
    write_element: 6,
    write_slice: 3,
    write_overlapping: 1.5,
    write_whole: 1.5,
    write_by_call: 2,
    write_selection: 2,
    name_view: 3,
    name_copy: 2,
    pick_array: 1.5,
    rebind_array: 2,
    swap_arrays: 2.5,
}

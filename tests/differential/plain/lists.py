"""Rules for lists that grow and shrink at run time, and for comprehensions."""

import dataclasses

from tests.differential.plain import control, writes
from tests.differential.plain import expressions as ex
from tests.differential.plain.draft import Size, Value

_NUMPY_DTYPES = {"int": "int64", "float": "float64"}


def _is_local_list(value):
    return value.is_list and not value.is_captured


def _new_item(draft, items):
    """For a list of arrays, a new array of the same rank."""
    if not items.shape:
        return ex.bounded(draft, items.dtype, 1)
    array = ex.view(draft, lambda value: value.dtype == items.dtype, shape=items.shape)
    return array and ex.computed(draft, array)


def _comprehension(draft, dtype):
    source, variable = control.counted(draft)
    if draft.chance(0.4) and (array := ex.view(draft, rank=1)):
        source = array.text
        variable = Value(draft.name("e"), array.dtype)
    with draft.repeated(), draft.scope(variable):
        test = f" if {ex.condition(draft, 0)}" if draft.chance(0.5) else ""
        return f"[{ex.bounded(draft, dtype, 1)} for {variable.text} in {source}{test}]"


def new_list(draft):
    array = draft.pick(lambda value: value.is_array)
    if array and draft.chance(0.15):
        draft.define("rows", Value("[]", array.dtype, array.shape, is_list=True))
        return
    dtype = ex.any_dtype(draft)
    text = draft.choose("[]", "[]", f"[{ex.bounded(draft, dtype, 0)}]")
    draft.define("items", Value(text, dtype, is_list=True))


def comprehension(draft):
    dtype = ex.any_dtype(draft)
    _read(draft, draft.define("items", Value(_comprehension(draft, dtype), dtype, is_list=True)))


def grow(draft):
    items = draft.pick(lambda value: _is_local_list(value) and value.is_writable)
    if items is None or (item := _new_item(draft, items)) is None:
        return False
    if draft.chance(0.8):
        draft.line(f"{items.text}.append({item})")
    else:
        draft.line(f"{items.text}.extend([{item}, {_new_item(draft, items) or item + '.copy()'}])")


def log(draft):
    """Append to a captured list."""
    items = draft.pick(lambda value: value.is_list and value.is_captured)
    if items is None:
        return False
    draft.line(f"{items.text}.append({_new_item(draft, items)})")


def _keep_item(draft, items, text):
    if items.shape:
        array = Value(text, items.dtype, items.shape)
        writes.keep(draft, Value(f"int(({array.text} > 0).sum())", "int"))
    else:
        writes.keep(draft, Value(text, items.dtype))


def use_item(draft):
    """Pop, read or replace an item, nearly always of a list that has one."""
    items = draft.pick(lambda value: _is_local_list(value) and value.is_writable)
    if items is None:
        return False
    name = items.text
    index = draft.choose("0", "-1", f"{ex.scalar(draft, 'int', 0)} % len({name})")
    form = draft.choose("pop", "pop", "read", "replace")
    with draft.block("if True" if draft.is_risky() else draft.choose(f"if {name}", f"if len({name}) > 1")):
        if form == "replace" and (item := _new_item(draft, items)):
            draft.line(f"{name}[{index}] = {item}")
        else:
            _keep_item(draft, items, f"{name}.pop()" if form == "pop" else f"{name}[{index}]")


def _read(draft, items):
    name = items.text
    form = draft.choose("len", "array", "array", "loop", "sum")
    if form == "array" and not items.shape:
        dtype = _NUMPY_DTYPES.get(items.dtype, items.dtype)  # given, because an empty list has none of its own
        draft.define("c", Value(f"np.array({name}, np.{dtype})", dtype, (Size(draft.name("count"), 0),)))
    elif form == "sum" and items.dtype == "int":
        writes.keep(draft, Value(f"sum({name})", "int"))
    elif form == "loop" and draft.loop_depth == 0:
        item = draft.name("e")
        with draft.loop(f"for {item} in {name}"):
            draft.values = [_unchanging(value) if value == items else value for value in draft.values]
            _keep_item(draft, items, item)
    else:
        writes.keep(draft, Value(f"len({name})", "int"))


def _unchanging(items):
    return dataclasses.replace(items, is_writable=False)


def read_list(draft):
    items = draft.pick(_is_local_list)
    if items is None:
        return False
    _read(draft, items)


RULES = {new_list: 0.3, comprehension: 2, grow: 14, use_item: 6, read_list: 3}

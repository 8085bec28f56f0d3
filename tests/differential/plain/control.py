"""Rules for branches, loops, jumps, effects and helpers. Every loop has a bound that its body cannot change."""

import dataclasses

from tests.differential.plain import expressions as ex
from tests.differential.plain import writes
from tests.differential.plain.draft import INDENT, Function, Value, is_pythons

MAX_DEPTH = 3  # of blocks


def _can_nest(draft):
    return draft.depth < MAX_DEPTH and draft.budget > 0


def branch(draft):
    if not _can_nest(draft):
        return False
    with draft.block(f"if {ex.condition(draft)}"):
        draft.statements()
    if draft.chance(0.2):
        with draft.block(f"elif {ex.condition(draft)}"):
            draft.statement()
    if draft.chance(0.4):
        with draft.block("else"):
            draft.statement()


def _return(draft):
    if draft.function.result:
        draft.line(f"return {ex.bounded(draft, draft.function.result, 1)}")
        return
    placeholder = f"<{draft.name('results')}>"
    draft.early_returns[placeholder] = list(draft.values)
    draft.line(f"return {placeholder}")


def _changing_condition(draft):
    """In a loop, it is often one that holds in some iterations and not in others."""
    variable = draft.pick(lambda value: value.is_scalar and not value.is_assignable)
    if variable is None or not draft.function.is_in_loop or draft.chance(0.5):
        return ex.condition(draft)
    return f"{variable.text} % 3 {draft.choose('< 1', '>= 2', '== 1')}"


def jump(draft):
    """`break`, `continue` or `return`, under a condition."""
    word = draft.choose("break", "break", "continue", "continue", "return") if draft.function.is_in_loop else "return"
    with draft.block(f"if {_changing_condition(draft)}"):
        if draft.budget > 0 and draft.chance(0.3):
            draft.statement()
        _return(draft) if word == "return" else draft.line(word)


def _loop(draft, header, *values, first_lines=()):
    has_jump = draft.chance(0.45)
    jumps_first = draft.chance(0.6)
    with draft.loop(header, *values):
        for line in first_lines:
            draft.line(line)
        if has_jump and jumps_first:
            jump(draft)
        draft.statements()
        if has_jump and values[0].is_scalar:  # which shows the iterations that got this far
            writes.keep(draft, values[0])
        if has_jump and not jumps_first:
            jump(draft)
    if draft.chance(0.3 if has_jump else 0.03):
        with draft.block("else"):
            jump(draft) if draft.chance(0.2) else draft.statement()


def counted(draft):
    """The text of a range, and its counter."""
    name = draft.name("i")
    array = draft.pick(lambda value: value.is_array)
    if array and draft.chance(0.65):
        axis = draft.random.randrange(len(array.shape))
        size = array.shape[axis]
        if draft.chance(0.2):
            return f"range({ex.length(array, axis)} - 1)", Value(name, "int", below=size.shortened())
        forms = ["range({})"] * 4 + ["range(1, {})", "range({} - 1, -1, -1)", "range(0, {}, 2)", "reversed(range({}))"]
        forms.append(f"range({ex.scalar(draft, 'int', 0)} % 3, {{}}, {ex.scalar(draft, 'int', 0)} % 3 + 1)")
        if outer := draft.pick(lambda value: value.below == size):
            forms += [f"range({outer.text})", f"range({outer.text} + 1, {{}})"] * 2
        return draft.choose(*forms).format(ex.length(array, axis)), Value(name, "int", below=size)
    bound = f"{ex.scalar(draft, 'int', 0)} % 6"
    static = ["range(2)", "range(3)", "range(5, 0, -2)", "range(40)" if draft.loop_depth == 0 else "range(4)"]
    run_time = [f"range({bound})", f"range({bound})", f"range({bound}, -2, -2)", f"range(-1, 4, {bound} * 2 - 3)"]
    return draft.choose(*static, *run_time), Value(name, "int")


def for_range(draft):
    if not _can_nest(draft):
        return False
    text, counter = counted(draft)
    _loop(draft, f"for {counter.text} in {text}", counter)


def _item(draft, array):
    """What a loop over an array gives: an element, or a view of a row."""
    return dataclasses.replace(array.seen_as(draft.name("e"), array.shape[1:]), is_assignable=len(array.shape) > 1)


def for_items(draft):
    array = ex.view(draft)
    if array is None or not _can_nest(draft):
        return False
    item = _item(draft, array)
    form = draft.choose("plain", "reversed", "enumerate", "enumerate", "zip")
    if form == "enumerate":
        counter = Value(draft.name("i"), "int", below=array.shape[0])
        _loop(draft, f"for {counter.text}, {item.text} in enumerate({array.text})", counter, item)
    elif form == "zip" and (other := ex.view(draft)):
        second = _item(draft, other)
        _loop(draft, f"for {item.text}, {second.text} in zip({array.text}, {other.text})", item, second)
    else:
        _loop(draft, f"for {item.text} in {f'reversed({array.text})' if form == 'reversed' else array.text}", item)


def while_loop(draft):
    """The counter moves first, so that `continue` cannot skip that."""
    if not _can_nest(draft):
        return False
    name = draft.name("t")
    bound = draft.choose("4", f"{ex.scalar(draft, 'int', 0)} % 6")
    form = draft.choose("up", "up", "halving", "endless")
    draft.line(f"{name} = {f'{bound} * 3' if form == 'halving' else 0}")
    if form == "halving":
        header, lines = f"while {name}", [f"{name} //= 2"]
    elif form == "endless":
        header, lines = "while True", [f"{name} += 1", f"if {name} > {bound}:", f"{INDENT}break"]
    else:
        extra = f" and {ex.condition(draft, 0)}" if draft.chance(0.5) else ""
        header, lines = f"while {name} < {bound}{extra}", [f"{name} += 1"]
    _loop(draft, header, Value(name, "int"), first_lines=lines)
    if draft.chance(0.4):
        writes.keep(draft, Value(name, "int"))


def accumulate(draft):
    """A Python number that a loop gives a dtype. Python gives it none if the loop is empty, so it is cast after."""
    array = ex.view(draft, rank=1)
    if array is None:
        return False
    total = draft.name("total")
    item = _item(draft, array)
    draft.line(f"{total} = {draft.choose('0', '1', ex.literal(draft, array.dtype))}")
    with draft.loop(f"for {item.text} in {array.text}", item):
        if draft.chance(0.3):
            jump(draft)
        forms = ["{0} += {1}", "{0} += {1}", "{0} = {0} * {1} + {2}", "{0} = max({0}, {1})"]
        draft.line(draft.choose(*forms).format(total, item.text, ex.operand(draft, array.dtype, 0)))
    writes.keep(draft, Value(f"np.{array.dtype}({total})", array.dtype))


def print_values(draft):
    array = ex.view(draft) if draft.chance(0.2) else None
    shown = array.text if array else ex.scalar(draft, ex.any_dtype(draft), 1)
    draft.line(draft.choose("print({})", "print('at', {}, end=';')", 'print(f"is {{{}}}")').format(shown))


def fail_sometimes(draft):
    """Two conditions must hold, so that most calls go on."""
    rare = f"({ex.scalar(draft, 'int', 0)} % 5 == 3 and {ex.condition(draft, 0)})"
    if draft.chance(0.5):
        draft.line(f"assert not {rare}" + draft.choose("", ", 'unlucky'"))
        return
    with draft.block(f"if {rare}"):
        draft.line(f"raise {draft.choose('ValueError', 'KeyError', 'RuntimeError')}({ex.scalar(draft, 'int', 0)})")


def _helper(draft, array, is_closure):
    """Define a function of an array like this one and an int. Gives its name and the type of its result."""
    name = draft.name("helper")
    function = Function(ex.any_dtype(draft))
    with draft.inside(function):
        if not is_closure:
            draft.values = [value for value in draft.values if value.is_captured]
        parameters = [
            Value(draft.name("j"), "int"),
            dataclasses.replace(array.seen_as(draft.name("x"), array.shape), is_assignable=True),
        ]
        shared = draft.pick(lambda value: value.is_scalar and value.is_assignable)
        draft.values += parameters
        if is_closure and shared:
            writes.update(draft, shared, ex.scalar(draft, shared.dtype, 1))
        if draft.chance(0.4):
            jump(draft)
        draft.statements()
        _return(draft)
    lines = function.text(name, [parameter.text for parameter in parameters])
    if is_closure:
        for line in lines:
            draft.line(line)
    else:
        draft.helpers.append("\n".join(lines))
    return name, function.result


def call_helper(draft):
    """The helper may write what the rest of the calling expression reads, so the order of evaluation shows."""
    array = ex.view(draft, writes.is_writable)
    if array is None or not _can_nest(draft):
        return False
    name, dtype = _helper(draft, array, is_closure=draft.chance(0.45))
    for text in [array.text, ex.like(draft, array, 0) + ".copy()"][: draft.choose(1, 1, 2)]:
        call = f"{name}({ex.bounded(draft, 'int', 0)}, {text})"
        other = ex.scalar(draft, dtype, 0)
        forms = [call, call, f"({other} + {call})", f"({call} - {other})"]
        if is_pythons(dtype):
            forms += [f"({other} and {call})", f"({call} if {ex.condition(draft, 0)} else {other})"]
        writes.keep(draft, Value(draft.choose(*forms), dtype))


RULES = {
    branch: 6,
    jump: 1,
    for_range: 9,
    for_items: 3,
    while_loop: 3,
    accumulate: 1,
    print_values: 1.5,
    fail_sometimes: 1,
    call_helper: 4,
}

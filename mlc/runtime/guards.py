"""Checking a call's guards in native code, so that a call which passes them runs no Python.

The checker is a small machine whose registers hold Python objects. The first hold the arguments. An instruction either
fetches an object into a register or tests one, and the first test that fails ends the check.
"""

import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mlc.base.abi import WORD
from mlc.base.dtypes import I32
from mlc.lowering.dsl import Buffer, Val, Variable
from mlc.runtime import library, objects
from mlc.runtime.library import Symbol, immortal
from mlc.runtime.native import Native

DECLINED = immortal(object())
"""What a target returns for values that it is not for."""

_DECLINED = Symbol("declined", id(DECLINED))
_ON_STACK = 256  # registers and gathered values; more go on the heap
_EQUAL = 2  # Py_EQ


class Opcode(IntEnum):
    # Into register `other`. What cannot be fetched leaves it null, which fails every test but IS_ABSENT.
    OBJECT = 0
    KEY = 1
    ATTRIBUTE = 2
    ITEM = 3
    KEYS = 4
    CALL = 5
    # Tests
    IS_ABSENT = 6
    IS = 7
    EQUALS = 8
    HAS_TYPE = 9
    IS_PRESENT = 10
    HAS_LENGTH = 11  # that is `other`
    IS_SAME = 12
    IS_NOT_SAME = 13
    SATISFIES = 14
    ARE_RELATED = 15  # by a predicate of two objects
    IS_WRITABLE = 16
    ARE_APART = 17  # if both are contiguous arrays


class Instruction(NamedTuple):
    opcode: Opcode
    register: int
    other: int = 0
    operand: Any = None


class _Header(IntEnum):
    """The first words of a checker's program. The instructions follow, and then the registers to gather."""

    ARGUMENTS = 0
    REGISTERS = 1
    INSTRUCTIONS = 2
    GATHERED = 3
    SIZE = 4


_INSTRUCTION_WORDS = len(Instruction._fields)


def _dict_item(k: Native, items: Val, key: Val) -> Val:
    """A new reference to a dict's item, or null. Without a GIL, another thread could free one that is only borrowed."""
    if sys.version_info < (3, 13):
        k.call("Py_IncRef", borrowed := k.call("PyDict_GetItem", items, key))
        return borrowed
    found = k.scratch(1, key.dtype)
    k.call("PyDict_GetItemRef", items, key, k.address(found), returns=I32)
    return found[0]


def _fetch(k: Native, opcode: Val, parent: Val, key: Val) -> Val:
    """Carry out an instruction that fetches. Gives a new reference, or null."""
    found = k.var(k.word(0))
    with k.when(opcode.eq(Opcode.OBJECT) | (opcode.eq(Opcode.KEY) & parent.ne(0))):
        found.value = key
        with k.when(opcode.eq(Opcode.KEY)):
            found.value = _dict_item(k, parent, key)
        with k.when(opcode.eq(Opcode.OBJECT)):
            k.call("Py_IncRef", key)
    with k.when((opcode > Opcode.KEY) & parent.ne(0)):
        for kind, function in ((Opcode.ATTRIBUTE, "PyObject_GetAttr"), (Opcode.ITEM, "PyObject_GetItem")):
            with k.when(opcode.eq(kind)):
                found.value = k.call(function, parent, key)
        with k.when(opcode.eq(Opcode.KEYS)):
            found.value = k.call("PySequence_Tuple", parent)
        with k.when(opcode.eq(Opcode.CALL)):
            found.value = k.call("PyObject_CallOneArg", key, parent)
    return found.value


def _equals(k: Native, value: Val, expected: Val, holds: Variable) -> None:
    """Test that two objects have one type and are equal. Floats must have the same bits."""
    kind = objects.type_of(k, value)
    with k.when(value.ne(expected)):
        holds.value = kind.eq(objects.type_of(k, expected))
        is_float = kind.eq(k.word(objects.FLOAT))
        with k.when(holds.value & is_float):
            holds.value = k.memory(value)[objects.HEAD].eq(k.memory(expected)[objects.HEAD])
        with k.when(holds.value & ~is_float):
            holds.value = k.call("PyObject_RichCompareBool", value, expected, _EQUAL, returns=I32).eq(1)


def _ask(k: Native, predicate: Val, first: Val, second: Val, holds: Variable) -> None:
    """Test that a Python predicate gives True for one object, or for two if the second is not null."""
    values = k.scratch(2, first.dtype)
    values[0], values[1] = first, second
    answer = k.call("PyObject_Vectorcall", predicate, k.address(values), second.ne(0).select(k.word(2), 1), 0)
    holds.value = answer.eq(k.word(objects.TRUE))
    k.call("Py_DecRef", answer)


def _are_apart(k: Native, a: Val, b: Val, holds: Variable) -> None:
    with k.when(objects.is_array(k, a) & objects.is_array(k, b)):
        a_start, a_end = objects.extent(k, a)
        b_start, b_end = objects.extent(k, b)
        holds.value = (a_end <= b_start) | (b_end <= a_start)


def _test(k: Native, opcode: Val, value: Val, other: Val, operand: Val, registers: Buffer, holds: Variable) -> None:
    """Build the test of one guard, on a value that has been found."""
    with k.when(opcode.eq(Opcode.IS)):
        holds.value = value.eq(operand)
    with k.when(opcode.eq(Opcode.EQUALS)):
        _equals(k, value, operand, holds)
    with k.when(opcode.eq(Opcode.HAS_TYPE)):
        holds.value = objects.type_of(k, value).eq(operand)
    with k.when(opcode.eq(Opcode.HAS_LENGTH)):
        holds.value = k.call("PyObject_Size", value).eq(other)
    with k.when(opcode >= Opcode.IS_SAME):
        second = registers[other.as_index()]
        with k.when(opcode <= Opcode.IS_NOT_SAME):
            holds.value = value.eq(second).eq(opcode.eq(Opcode.IS_SAME))
        with k.when(opcode.eq(Opcode.SATISFIES) | opcode.eq(Opcode.ARE_RELATED)):
            _ask(k, operand, value, opcode.eq(Opcode.SATISFIES).select(0, second), holds)
        with k.when(opcode.eq(Opcode.IS_WRITABLE) & objects.is_array(k, value)):
            holds.value = (k.memory(value)[objects.FLAGS] & objects.WRITEABLE).ne(0)
        with k.when(opcode.eq(Opcode.ARE_APART)):
            _are_apart(k, value, second, holds)


def _check(k: Native, header: Buffer, registers: Buffer, filled: Variable) -> Val:
    """Whether all tests hold. `filled` counts the registers that have been given a value."""
    holds = k.var(k.word(1).eq(1))
    position = k.var(k.word(0))
    with k.while_(lambda: holds.value & (position.value < header[_Header.INSTRUCTIONS])):
        words = k.words_at(k.address(header), position.value * _INSTRUCTION_WORDS + _Header.SIZE)
        opcode = words[0]
        other = words[2]
        operand = words[3]
        value = registers[words[1].as_index()]
        with k.when(opcode < Opcode.IS_ABSENT):
            registers[other.as_index()] = found = _fetch(k, opcode, value, operand)
            filled.value += 1
            with k.when(found.eq(0)):
                holds.value = k.call("mlc_forget_error").ne(0)
        with k.when(opcode >= Opcode.IS_ABSENT):
            holds.value = value.eq(0).eq(opcode.eq(Opcode.IS_ABSENT))
            with k.when(holds.value & value.ne(0)):
                _test(k, opcode, value, other, operand, registers, holds)
        position.value += 1
    return holds.value


def forget_error(k: Native) -> Val:
    """Clear an ordinary exception, which only means that a guard fails.

    Gives 0 for one that must be raised, as for Ctrl-C.
    """
    is_ordinary = k.var(k.call("PyErr_Occurred").eq(0))
    with k.when(~is_ordinary.value):
        is_ordinary.value = k.call("PyErr_ExceptionMatches", objects.EXCEPTION, returns=I32).ne(0)
        with k.when(is_ordinary.value):
            k.call("PyErr_Clear")
    return is_ordinary.value.select(k.word(1), 0)


def call_guarded(k: Native, bound: Val, arguments: Val, count: Val, keywords: Val) -> Val:
    """Call the target if all guards hold, and otherwise the fallback. The convention is METH_FASTCALL | METH_KEYWORDS.

    The registers keep what they hold alive until the target has returned.
    """
    array, target, otherwise = (objects.item(k, bound, position) for position in range(3))
    header = k.memory(k.memory(array)[objects.DATA])
    result = k.var(k.word(_DECLINED))
    size = header[_Header.REGISTERS] + header[_Header.GATHERED] + 1
    stack = k.address(k.scratch(_ON_STACK, count.dtype))
    room = k.var(stack)
    with k.when(size > _ON_STACK):
        room.value = k.call("malloc", size * WORD)
    with k.when(count.eq(header[_Header.ARGUMENTS]) & keywords.eq(0) & room.value.ne(0)):
        registers = k.memory(room.value)
        filled = k.var(count)
        registers[0] = 0
        with k.range(0, count.as_index()) as position:
            registers[position] = k.memory(arguments)[position]
        holds = _check(k, header, registers, filled)
        with k.when(holds):
            wanted = k.words_at(k.address(header), header[_Header.INSTRUCTIONS] * _INSTRUCTION_WORDS + _Header.SIZE)
            gathered = k.words_at(room.value, header[_Header.REGISTERS])
            with k.range(0, header[_Header.GATHERED].as_index()) as position:
                gathered[position] = registers[wanted[position].as_index()]
            result.value = k.call("PyObject_Vectorcall", target, k.address(gathered), header[_Header.GATHERED], 0)
        with k.when(~holds):
            result.value = k.call("mlc_forget_error").ne(0).select(result.value, 0)
        with k.when(holds & result.value.eq(k.word(_DECLINED))):
            k.call("Py_DecRef", result.value)
        with k.range(count.as_index(), filled.value.as_index()) as position:
            k.call("Py_DecRef", registers[position])
    with k.when(room.value.ne(stack)):
        k.call("free", room.value)
    with k.when(result.value.eq(k.word(_DECLINED))):
        result.value = k.call("PyObject_Vectorcall", otherwise, arguments, count, keywords)
    return result.value


def call_by_list(k: Native, bound: Val, arguments: Val, count: Val, keywords: Val) -> Val:
    """Call one function if a list is empty, and otherwise another. The convention is METH_FASTCALL | METH_KEYWORDS."""
    items, if_empty, otherwise = (objects.item(k, bound, position) for position in range(3))
    is_empty = k.memory(items).atomic("load", objects.LENGTH).eq(0)
    return k.call("PyObject_Vectorcall", is_empty.select(if_empty, otherwise), arguments, count, keywords)


@cache
def _methods() -> dict[str, int]:
    definitions = {f"mlc_{define.__name__}": define for define in (forget_error, call_guarded, call_by_list)}
    return {name: objects.method_definition(address) for name, address in library.build_cached(definitions, {}).items()}


def _method(name: str) -> int:
    with library.building:
        return _methods()[f"mlc_{name}"]


def while_empty(items: list[Any], target: Callable[..., Any], otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """A function that passes its arguments to `target` if a list is empty, and else to `otherwise`."""
    return objects.new_function(_method("call_by_list"), (items, target, otherwise))


def guarded(
    argument_count: int,
    register_count: int,
    instructions: Sequence[Instruction],
    gathered: Sequence[int],
    target: Callable[..., Any],
    otherwise: Callable[..., Any],
) -> Callable[..., Any]:
    """A function that calls `target` on some registers if all tests hold. If not, or if that declines, `otherwise`."""
    words = [argument_count, register_count, len(instructions), len(gathered)]
    words += [word for each in instructions for word in (each.opcode, each.register, each.other, id(each.operand))]
    operands = [each.operand for each in instructions]
    state = np.array([*words, *gathered], np.int64), target, otherwise, operands
    return objects.new_function(_method("call_guarded"), state)

"""The functions that an exported model's header declares, and the runtime behind them, in the kernel DSL.

Nothing is global. All that changes lives in a context:

    thread count | the CPU's error | error text | constants' addresses | the results' slots | the pool's address | frame

A successful run swaps each result's buffer into a slot outside the frame, where the next run cannot overwrite it.
"""

import re
from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation

from mlc.base import abi, target
from mlc.base.abi import MAX_CHECK_VALUES, WORD, FrameLayout, Header, Site, SlotField
from mlc.base.algebra import MAX_SIZE
from mlc.base.dtypes import I32, I64, U8, U64
from mlc.base.errors import fill_message
from mlc.exporter import data, features
from mlc.exporter.interface import Interface, Status
from mlc.lowering.dsl import Buffer, Val
from mlc.runtime import codegen, cpus, memory, pool
from mlc.runtime.library import Definitions
from mlc.runtime.native import Native, Word
from mlc.runtime.pool import Pool

_DIGITS = 20  # of an int64, with its sign
_THREADS, _CPU_ERROR, _TEXT = range(3)  # the first words of a context
_POOL = -1  # the word before a frame
_MARKS = [chr(1 + position) for position in range(MAX_CHECK_VALUES)]  # in a text, for the values of its check


class Model:
    """An exported model's data, the layout of its context, and its C functions: the methods that `public` lists.

    `sites` are the checks of the program whose entry function is `main`.
    """

    def __init__(self, interface: Interface, main: Operation, sites: Sequence[Site]) -> None:
        self.interface = interface
        self.data = data.Data()
        self.layout = FrameLayout.of([given.port for given in interface.inputs], [r.port for r in interface.results])
        self.slots = codegen.count_of(main, abi.SLOTS)
        self.worker_slots = codegen.count_of(main, abi.WORKER_SLOTS)
        self.errors = [(Status.STOPPED, "the run was stopped")]
        self.errors += [(Status.of_check(site.error), _text_of(site)) for site in sites]
        self.refusals = {name: self._add_error(status, text) for name, status, text in self._refusals()}
        self.cpu_errors = {
            feature: self._add_error(Status.CPU, _lacking(feature)) for feature in features.needed_by(target.current())
        }
        texts = [(status, self.data.add_text(text)) for status, text in self.errors]
        self.error_table = self.data.add(np.array(texts, np.int64))
        self.no_context = self.data.add_text("the context is null")
        self.setting = self.data.add_text("MLC_NUM_THREADS")
        weights = [self.data.add(constant.array) for constant in codegen.constants_of(main)]
        self.weights = self.data.add(np.array(weights, np.int64))
        self.weight_count = len(weights)
        longest = max(len(text.encode(errors="replace")) + _DIGITS * _values_in(text) for _, text in self.errors)
        # These are where the parts of a context start, in words.
        self.table = _TEXT + longest // WORD + 1
        self.kept = self.table + len(weights)
        self.frame = self.kept + len(interface.results) * SlotField.SIZE + 1

    def _add_error(self, status: Status, text: str) -> int:
        """Add an error to the table, and return its number."""
        self.errors.append((status, text))
        return len(self.errors) - 1

    def _refusals(self) -> list[tuple[str, Status, str]]:
        """What can be wrong with the arguments, by the name of the field."""
        arrays = [given.data.name for given in self.interface.inputs if given.port.shape]
        sizes = [size.name for size in self.interface.sizes]
        limit = f"must be from 0 to {MAX_SIZE}, not {_MARKS[0]}"
        return [
            ("", Status.ARGUMENT, "the pointer to the inputs or to the results is null"),
            *((name, Status.ARGUMENT, f"input '{name}' is null") for name in arrays),
            *((name, Status.SHAPE, f"size '{name}' {limit}") for name in sizes),
        ]

    def public(self) -> Definitions:
        functions = (self.new, self.run, self.error, self.stop, self.free)
        return {f"{self.interface.prefix}_{function.__name__}": function for function in functions}

    def _data(self, k: Native, offset: Word) -> Val:
        return k.address(data.SYMBOL) + k.word(offset)

    def _slot_count(self, threads: Val) -> Val:
        return threads * self.worker_slots + self.slots

    def new(self, k: Native, wanted: Val) -> Val:
        """Allocate a context for `wanted` threads, or return null. The header says how many threads 0 asks for."""
        threads = k.var(wanted.astype(I32).astype(I64))
        with k.when(threads.value <= 0):
            setting = k.call("getenv", self._data(k, self.setting))
            with k.when(setting.ne(0)):
                threads.value = k.call("strtol", setting, 0, 10)
        with k.when(threads.value <= 0):
            threads.value = pool.allowed_cpus(k)
        count = threads.value.min(cpus.MAX_THREADS)
        pool_start = self._slot_count(count) * int(SlotField.SIZE) + (self.frame + self.layout.slots + pool.LINE)
        context = k.call("calloc", pool_start + _pool_words(count), WORD)
        with k.when(context.ne(0)):
            words = k.memory(context)
            frame = k.words_at(context, self.frame)
            pool_address = (context + pool_start * WORD) & (-pool.LINE * WORD)  # rounded down to a multiple of LINE
            words[_THREADS] = count
            frame[_POOL] = pool_address
            words[_CPU_ERROR] = self._test_cpu(k)
            k.memory(frame[_POOL])[Pool.THREADS] = count
            frame[Header.CONSTANTS] = context + self.table * WORD
            frame[Header.WATCHED] = k.address(frame) + Header.FAILURES * WORD
            with k.range(0, self.weight_count) as number:
                words[number + self.table] = self._data(k, k.memory(self._data(k, self.weights))[number])
        return context

    def _test_cpu(self, k: Native) -> Val:
        """The number of the error for the first feature that this CPU lacks, or 0."""
        error = k.word(0)
        if self.cpu_errors:
            present = features.are_present(k, list(self.cpu_errors))
            for number, is_present in reversed(list(zip(self.cpu_errors.values(), present, strict=True))):
                error = is_present.select(error, number)
        return error

    def run(self, k: Native, context: Val, inputs: Val, results: Val) -> Val:
        """Check the CPU and the arguments, run the program, write its results or its error, and return the status."""
        status = k.var(k.word(Status.ARGUMENT))
        with k.when(context.ne(0)):
            frame = k.words_at(context, self.frame)
            frame[Header.ERROR] = abi.STOPPED
            frame.atomic("xchg", Header.FAILURES, 0)
            cpu_error = k.memory(context)[_CPU_ERROR]
            with k.when(cpu_error.ne(0)):
                k.call("mlc_fail", k.address(frame), cpu_error, *[0] * MAX_CHECK_VALUES)
            is_missing = inputs.eq(0) & bool(self.interface.inputs) | results.eq(0) & bool(self.interface.results)
            self._refuse_if(k, frame, is_missing, "")
            with k.when(~is_missing):
                self._read_inputs(k, frame, inputs)
            with k.when(frame.atomic("load", Header.FAILURES).eq(0)):
                _forget_a_parents_workers(k, context, frame)
                k.call(abi.ENTRY, k.address(frame), returns=I32)
            status.value = k.word(Status.OK)
            k.memory(context)[_TEXT] = 0
            has_failed = frame.atomic("load", Header.FAILURES).ne(0)
            with k.when(has_failed):
                error = k.words_at(self._data(k, self.error_table), frame[Header.ERROR] * 2)
                values = k.address(frame) + (Header.ERROR + 1) * WORD
                k.call("mlc_format", context + _TEXT * WORD, self._data(k, error[1]), values)
                status.value = error[0]
            with k.when(~has_failed):
                self._write_results(k, context, frame, results)
        return status.value

    def _refuse_if(self, k: Native, frame: Buffer, condition: Val, field: str, value: Word = 0) -> None:
        """Record the error for this field of the arguments, if the condition holds at run time."""
        with k.when(condition):
            k.call("mlc_fail", k.address(frame), self.refusals[field], value, *[0] * (MAX_CHECK_VALUES - 1))

    def _read_inputs(self, k: Native, frame: Buffer, inputs: Val) -> None:
        """Check the caller's struct of inputs, and copy its addresses and sizes into the frame."""
        sizes = {field: k.memory(inputs + field.offset)[0] for field in self.interface.sizes}
        for field, size in sizes.items():
            self._refuse_if(k, frame, size.astype(U64) > MAX_SIZE, field.name, size)
        for given, start in zip(self.interface.inputs, self.layout.inputs, strict=True):
            address = inputs + given.data.offset
            is_empty = k.word(0 in given.port.shape).ne(0)
            for word, field in enumerate(given.sizes.values(), start + 2):
                frame[word] = sizes[field]
                is_empty |= sizes[field].eq(0)
            if given.port.shape:
                address = is_empty.select(self._data(k, 0), k.memory(address)[0])
                self._refuse_if(k, frame, address.eq(0), given.data.name)
            frame[start] = address

    def _write_results(self, k: Native, context: Val, frame: Buffer, results: Val) -> None:
        """Fill the caller's struct of results, and swap each array's buffer into the context's slot for it."""
        for position, (result, start) in enumerate(zip(self.interface.results, self.layout.outputs, strict=True)):
            slot = k.memory(frame[start])
            field = results + result.data.offset
            if result.shape is None:
                k.call("memcpy", field, slot[SlotField.DATA], result.port.dtype.itemsize)
                continue
            elements = slot[SlotField.DATA]
            kept = k.words_at(context, self.kept + position * SlotField.SIZE)
            k.memory(field)[0] = elements
            for word in range(SlotField.SIZE):
                slot[word], kept[word] = kept[word], slot[word]
            shape = k.memory(results + result.shape.offset)
            dynamic = abi.dynamic_axes(result.port)
            for axis, size in enumerate(result.port.shape):
                shape[axis] = size if isinstance(size, int) else frame[start + 1 + dynamic.index(axis)]

    def error(self, k: Native, context: Val) -> Val:
        return context.eq(0).select(self._data(k, self.no_context), context + _TEXT * WORD)

    def stop(self, k: Native, context: Val) -> None:
        with k.when(context.ne(0)):
            k.words_at(context, self.frame).atomic("add", Header.FAILURES, 1)

    def free(self, k: Native, context: Val) -> None:
        with k.when(context.ne(0)):
            frame = k.words_at(context, self.frame)
            slots = self._slot_count(k.memory(context)[_THREADS])
            _forget_a_parents_workers(k, context, frame)
            pool.close(k, frame[_POOL])
            k.call("mlc_free_slots", k.address(frame) + self.layout.slots * WORD, slots)
            k.call("mlc_free_slots", context + self.kept * WORD, len(self.interface.results))
            k.call("free", context)


def _lacking(feature: features.Feature) -> str:
    cpu = target.current().cpu
    return f"this CPU lacks {feature.name}, and the model was exported for {cpu}: export it for an older cpu"


def _text_of(site: Site) -> str:
    """The message of a check and its place, with a mark where each of its values goes."""
    message, place = (re.sub("[\0-\10]", "?", str(part)) for part in (site.message, site.place))
    return fill_message(message, _MARKS) + ("" if site.place is None else f"\n  at {place}")


def _values_in(text: str) -> int:
    return sum(map(text.count, _MARKS))


def _pool_words(threads: Val) -> Val:
    return threads * pool.LINE + int(Pool.NEXT_ITEM)


def _forget_a_parents_workers(k: Native, context: Val, frame: Buffer) -> None:
    """Reset the thread pool if another process started it, because a child of fork has none of its threads."""
    state = k.memory(frame[_POOL])
    threads = k.memory(context)[_THREADS]
    owner = state[Pool.STARTED_BY]
    with k.when(owner.ne(0)), k.when(k.call("getpid", returns=I32).astype(I64).ne(owner)):
        k.call("memset", frame[_POOL], 0, _pool_words(threads) * WORD)
        state[Pool.THREADS] = threads


def format(k: Native, output: Val, text: Val, values: Val) -> None:
    """Copy a text, with its marks replaced by the values in decimal."""
    source = k.var(text)
    end = k.var(output)

    def put(character: Val | int) -> None:
        k.memory(end.value, U8)[0] = k.word(character).astype(U8)
        end.value += 1

    with k.while_(lambda: k.memory(source.value, U8)[0].ne(0)):
        character = k.memory(source.value, U8)[0].astype(I64)
        source.value += 1
        with k.when(character > len(_MARKS)):
            put(character)
        with k.when(character <= len(_MARKS)):
            value = k.words_at(values, character - 1)[0]
            with k.when(value < 0):
                put(ord("-"))
            rest = k.var((value < 0).select(0 - value, value).astype(U64))
            power = k.var(k.const(1, U64))
            with k.while_(lambda: rest.value / power.value >= 10):
                power.value *= 10
            with k.while_(lambda: power.value.ne(0)):
                digit = rest.value / power.value
                put(digit + ord("0"))
                rest.value, power.value = rest.value - digit * power.value, power.value / 10
    put(0)


def release(k: Native, block: Val) -> None:
    k.call("free", block)


def poll(k: Native, frame: Val) -> Val:
    return k.memory(frame).atomic("load", Header.FAILURES)


def launch(k: Native, task: Val, arguments: Val, items: Val, work: Val) -> Val:
    frame = k.memory(k.memory(arguments)[0])
    return k.call("mlc_run_job", frame[_POOL], task, arguments, items, work, returns=I32)


RUNTIME: Definitions = {
    **{"mlc_release": release, "mlc_allocate": memory.allocate_fresh, "mlc_poll": poll},
    **memory.DEFINITIONS,
    **pool.ANY_POOL,
    **{"mlc_launch": launch, "mlc_format": format},
}

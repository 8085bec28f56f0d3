"""The text of an exported model's header, for C99 and C++."""

from collections.abc import Iterator, Mapping, Sequence

from mlc.base.dtypes import DType, is_complex, part_dtype
from mlc.base.target import Target
from mlc.exporter.interface import Input, Interface, Result, Status

MARK = "/* Written by mlc"

_TYPES = {"bool": "bool", "float16": "uint16_t", "bfloat16": "uint16_t", "float32": "float", "float64": "double"}
_MEANINGS = {
    Status.OK: "success",
    Status.ARGUMENT: "a pointer is null",
    Status.SHAPE: "a size is not allowed, or sizes do not fit together",
    Status.BOUNDS: "an index is out of range",
    Status.DOMAIN: "a value is not allowed",
    Status.RANGE: "an integer does not fit its type",
    Status.MEMORY: "memory ran out",
    Status.STOPPED: "the run was asked to stop",
    Status.CPU: "this CPU lacks a feature that the model was exported for",
}
_TEMPLATE = """\
{mark} for {cpu} ({triple}). Link with -lm -pthread. */
#ifndef MLC_{guard}_H
#define MLC_{guard}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* What {p}_run returns. */
enum {{
{statuses}
}};

/* Arrays are contiguous and in row-major order. They are only read, and one with no elements may be null. */
typedef struct {p}_inputs {{
{inputs}
}} {p}_inputs;

/* The context owns these arrays. They last until its next successful run has returned, so can be that run's inputs. */
typedef struct {p}_results {{
{results}
}} {p}_results;

{state}/* The memory and the threads for one run at a time. Threads that run the model at once need a context each. */
typedef struct {p}_context {p}_context;

/* A context that uses at most this many threads, the caller included, or null if memory ran out.
   0 asks for MLC_NUM_THREADS, or else for one on each CPU that the calling thread may run on. */
{p}_context *{p}_new(int threads);

/* Runs the model, and returns a status. `results` is written only on success. The context stays usable either way. */
int {p}_run({p}_context *context, const {p}_inputs *inputs, {p}_results *results);

/* Why the last run failed, in UTF-8, or "" if it did not. The text lasts until the next run. */
const char *{p}_error(const {p}_context *context);

/* Asks the run in progress, if there is one, to end its loops. Another thread or a signal handler may call this. */
void {p}_stop({p}_context *context);

/* Ends the context's threads, and frees it with its results. It may be null. */
void {p}_free({p}_context *context);
{labels}
#ifdef __cplusplus
}}
#endif

#endif
"""
_STATE = """\
/* The model has state, which the caller keeps. In the first run these inputs are zeros, and their dynamic sizes are 0.
   In each later run they are results of the run before:
{rows} */

"""
_LABELS = """
/* The label, in UTF-8, that an element of the result `{field}` stands for, or null if there is none. */
static inline const char *{p}_{field}_text(int64_t index) {{
    static const char *const labels[] = {{
{rows}
    }};
    return index >= 0 && index < {count} ? labels[index] : 0;
}}
"""


def text(interface: Interface, cpu: Target, state: Mapping[str, str]) -> str:
    """The whole header. `state` names, for each result that is state, the input that takes it."""
    prefix = interface.prefix
    statuses = [(f"{_constant(prefix, status)} = {status.value},", _MEANINGS[status]) for status in Status]
    return _TEMPLATE.format(
        mark=MARK,
        cpu=cpu.cpu,
        triple=cpu.triple,
        p=prefix,
        guard=prefix.upper(),
        statuses=_lines(statuses),
        inputs=_lines(list(_inputs(interface))),
        results=_lines([line for result in interface.results for line in _result(prefix, result)]),
        state=_state(interface, state),
        labels="".join(_labels(prefix, result) for result in interface.results if result.labels),
    )


def _state(interface: Interface, state: Mapping[str, str]) -> str:
    """The comment that tells the caller which results to feed to the next run, or "" if there is no state."""
    inputs = {given.port.name: given.data.name for given in interface.inputs}
    results = {result.port.name: result.data.name for result in interface.results}
    rows = [f"       inputs.{inputs[target]} = results.{results[name]};" for name, target in state.items()]
    return _STATE.format(rows="\n".join(rows)) if rows else ""


def _constant(prefix: str, status: Status) -> str:
    return f"{prefix.upper()}_{'' if status in (Status.OK, Status.STOPPED) else 'ERROR_'}{status.name}"


def _lines(members: Sequence[tuple[str, str]]) -> str:
    """The members of a struct or an enum, each given as its code and its comment, with the comments aligned."""
    members = members or [("char unused;", "there are none, so a pointer to this struct may be null")]
    width = max(len(code) for code, _ in members)
    return "\n".join(f"    {code:{width}} /* {comment} */" for code, comment in members)


def _inputs(interface: Interface) -> Iterator[tuple[str, str]]:
    """The declaration and the comment of each member of the struct of inputs: the arrays, then their dynamic sizes."""
    uses: dict[str, list[str]] = {size.name: [] for size in interface.sizes}
    for given in interface.inputs:
        sizes = (given.sizes[axis].name if axis in given.sizes else size for axis, size in enumerate(given.port.shape))
        yield _data(given, list(map(str, sizes)))
        for axis, size in given.sizes.items():
            uses[size.name].append(f"axis {axis} of {given.data.name}")
    for name, axes in uses.items():
        yield f"int64_t {name};", f"the size of {', '.join(axes)}"


def _result(prefix: str, result: Result) -> Iterator[tuple[str, str]]:
    """The declaration and the comment of a result's members: its data, and unless it is a scalar, its sizes."""
    code, comment = _data(result, [str(size) if isinstance(size, int) else "?" for size in result.port.shape])
    yield code, comment + (f", indices for {prefix}_{result.data.name}_text" if result.labels else "")
    if result.shape is not None:
        yield f"int64_t {result.shape.name}[{len(result.port.shape)}];", f"the sizes of {result.data.name}"


def _data(member: Input | Result, sizes: Sequence[str]) -> tuple[str, str]:
    """The declaration and the comment of the member that points to a port's elements, or holds a scalar."""
    port = member.port
    name = member.data.name
    comment = f"{port.dtype}[{', '.join(sizes)}]" if sizes else str(port.dtype)
    comment += {"float16": ", as IEEE bits", "bfloat16": ", as the upper half of a float"}.get(port.dtype.name, "")
    if is_complex(port.dtype):
        comment += ", as real and imaginary parts in turn"
    if name != port.name:
        comment += f", named {_string(port.name)}"
    element = _type(part_dtype(port.dtype))
    parts = "[2]" if is_complex(port.dtype) else ""
    return f"const {element} *{name};" if sizes else f"{element} {name}{parts};", comment


def _type(dtype: DType) -> str:
    return _TYPES.get(dtype.name, f"{dtype.name}_t")


def _labels(prefix: str, result: Result) -> str:
    rows = "\n".join(f"        {_string(label)}," for label in result.labels)
    return _LABELS.format(p=prefix, field=result.data.name, rows=rows, count=len(result.labels))


def _string(content: str) -> str:
    """A text as a C string literal, escaped so that it can neither end a comment nor hold a trigraph."""
    encoded = content.encode(errors="replace")
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?*' else f"\\{b:03o}" for b in encoded) + '"'

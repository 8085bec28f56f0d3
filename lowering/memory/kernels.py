"""Give kernel functions buffers in place of tensors: their operands first, then one for each result."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.rewriter import InsertPoint, Rewriter

from mlc.base.errors import IRError
from mlc.dialects import control as ctl
from mlc.dialects import loop, signature, types
from mlc.dialects import tensor as ten
from mlc.dialects.attributes import place_of
from mlc.dialects.index import Symbols
from mlc.dialects.tensor.base import typed_shape
from mlc.lowering.analysis.access import Update
from mlc.lowering.memory.in_place import overwritable, stated_shape
from mlc.lowering.rewriting import Names, functions


class BufferizedKernels:
    """The kernels of a module. An update that is done in place at some calls and not at others becomes two."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self.names = Names(module)
        self.on_tensors = {
            signature.symbol_name(f): f
            for f in functions(module)
            if not signature.is_public(f) and any(map(types.is_tensor, ctl.yielded(f.body.block)))
        }
        self.overwritable = {name: overwritable(kernel) for name, kernel in self.on_tensors.items()}
        self._variants: dict[tuple[str, bool], str] = {}

    def updated_parameter(self, name: str) -> int | None:
        """The position of the parameter that a kernel can update in place, if it is an update."""
        is_update = isinstance(ctl.yielded(self.on_tensors[name].body.block)[0].owner, Update)
        return next(iter(self.overwritable[name][0]), None) if is_update else None

    def on_buffers(self, name: str, overwrites: bool) -> str:
        """The name of the kernel's version on buffers. `overwrites` says that a result shares an operand's buffer."""
        kernel = self.on_tensors[name]
        in_place = overwrites and isinstance(ctl.yielded(kernel.body.block)[0].owner, Update)
        if (name, in_place) not in self._variants:
            variant = kernel.clone()
            variant.sym_name = StringAttr(
                self.names.fresh("kernel") if (name, not in_place) in self._variants else name
            )
            _bufferize(variant, in_place)
            self.module.body.block.insert_op_before(variant, kernel)
            self._variants[name, in_place] = variant.sym_name.data
        return self._variants[name, in_place]

    def erase_originals(self) -> None:
        for kernel in self.on_tensors.values():
            Rewriter.erase_op(kernel)


def _bufferize(kernel: func.FuncOp, in_place: bool) -> None:
    block = kernel.body.block
    symbols = Symbols()
    for parameter in filter(types.is_tensor, block.args):
        dtype = types.dtype_of(parameter)
        stated = stated_shape(parameter)
        statement = stated.owner if isinstance(stated.owner, ten.AsShapeOp) else None
        if statement is None and None in types.static_shape(parameter):
            raise IRError("a kernel must state the sizes of a dynamic parameter with ten.as_shape", place_of(kernel))
        shape = typed_shape(parameter) if statement is None else symbols.read(statement)[0]
        buffer = block.insert_arg(loop.buffer_type(dtype), parameter.index)
        buffer.name_hint = parameter.name_hint
        view = ten.ViewOp(buffer, shape, types.static_shape(stated), dtype)
        view.location = kernel.location
        if statement is None:
            Rewriter.insert_op(view, InsertPoint.at_start(block))
            parameter.replace_all_uses_with(view.result)
        else:
            Rewriter.replace_op(statement, view)
        block.erase_arg(parameter)
    end = ctl.terminator(block)
    for result in end.operands:
        buffer = block.insert_arg(loop.buffer_type(types.dtype_of(result)), len(block.args))
        buffer.name_hint = "out"
        block.insert_op_before(write := ten.WriteOp(result, buffer, in_place), end)
        write.location = kernel.location
    if kernel.arg_attrs is not None:
        kernel.arg_attrs = ArrayAttr([*kernel.arg_attrs, *[DictionaryAttr({})] * len(end.operands)])
    end.operands = []
    kernel.update_function_type()

"""The value of each kind of expression, and assignment to each kind of target."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Iterator, Sequence
from functools import singledispatch
from types import GeneratorType
from typing import Any

from mlc.base.errors import UnsupportedError
from mlc.frontend.python import attributes, branching, errors, exports, heap, iteration, lists, operations
from mlc.frontend.python.definitions import Comprehension, Definition, assigned_names, located
from mlc.frontend.python.frames import Closure, Frame
from mlc.frontend.python.outlines import Outline
from mlc.frontend.python.session import call, session
from mlc.frontend.python.status import Status
from mlc.frontend.python.values import UNBOUND, Deferred
from mlc.frontend.tracing.tracer import Tracer

OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def evaluate(node: ast.expr, frame: Frame) -> Any:
    """The value of an expression, with every captured list and dict in it read in full."""
    return heap.filled(_value(node, frame))


def holds(node: ast.expr, frame: Frame) -> bool | Tracer:
    """The truth of an expression.

    The branches of `and` and `or` give only a bool, so their operands may be of any types.
    """
    match node:
        case ast.BoolOp(op=ast.And(), values=[first, *rest]) if rest:
            return branching.branch(holds(first, frame), lambda: holds(_rest_of(node), frame), lambda: False)
        case ast.BoolOp(op=ast.Or(), values=[first, *rest]) if rest:
            return branching.branch(holds(first, frame), lambda: True, lambda: holds(_rest_of(node), frame))
        case ast.UnaryOp(op=ast.Not()):
            return operations.negated(holds(node.operand, frame))
        case _:
            value = evaluate(node, frame)
            frame.at(node.lineno)
            return operations.truth(value)


def _rest_of(node: ast.BoolOp) -> ast.expr:
    """What follows the first operand of an `and` or an `or`, as an expression."""
    return node.values[1] if len(node.values) == 2 else located(ast.BoolOp(node.op, node.values[1:]), node.values[1])


@singledispatch
def _value(node: ast.expr, frame: Frame) -> Any:
    """The value of an expression. A captured list or dict is left unread, as only a part of it may be wanted."""
    frame.at(node.lineno)
    raise UnsupportedError(f"the expression {ast.unparse(node)} is not supported")


@_value.register
def _constant(node: ast.Constant, frame: Frame) -> Any:
    return node.value


@_value.register
def _name(node: ast.Name, frame: Frame) -> Any:
    frame.at(node.lineno)
    return frame.load(node.id)


@_value.register
def _attribute(node: ast.Attribute, frame: Frame) -> Any:
    value = _value(node.value, frame)
    frame.at(node.end_lineno or node.lineno)
    return attributes.get(value, node.attr)


@_value.register
def _subscript(node: ast.Subscript, frame: Frame) -> Any:
    container = _value(node.value, frame)
    index = evaluate(node.slice, frame)
    frame.at(node.lineno)
    return operations.get_item(container, index)


@_value.register
def _slice(node: ast.Slice, frame: Frame) -> Any:
    return slice(*(None if part is None else evaluate(part, frame) for part in (node.lower, node.upper, node.step)))


@_value.register
def _unary(node: ast.UnaryOp, frame: Frame) -> Any:
    if isinstance(node.op, ast.Not):
        return holds(node, frame)
    operand = evaluate(node.operand, frame)
    frame.at(node.lineno)
    return operations.unary(OPERATORS[type(node.op)], operand)


@_value.register
def _binary(node: ast.BinOp, frame: Frame) -> Any:
    left = evaluate(node.left, frame)
    right = evaluate(node.right, frame)
    frame.at(node.lineno)
    return operations.binary(OPERATORS[type(node.op)], left, right)


@_value.register
def _boolean(node: ast.BoolOp, frame: Frame) -> Any:
    first = evaluate(node.values[0], frame)
    flag = operations.truth(first)
    if isinstance(node.op, ast.And):
        return branching.branch(flag, lambda: evaluate(_rest_of(node), frame), lambda: first)
    return branching.branch(flag, lambda: first, lambda: evaluate(_rest_of(node), frame))


@_value.register
def _conditional(node: ast.IfExp, frame: Frame) -> Any:
    flag = holds(node.test, frame)
    return branching.branch(flag, lambda: evaluate(node.body, frame), lambda: evaluate(node.orelse, frame))


@_value.register
def _comparison(node: ast.Compare, frame: Frame) -> Any:
    """A chain such as `a < b < c`. Each operand is evaluated once, and only if the comparisons before it hold."""

    def chain(left: Any, position: int) -> Any:
        right = evaluate(node.comparators[position], frame)
        frame.at(node.lineno)
        result = _compared(node.ops[position], left, right)
        if position + 1 == len(node.ops):
            return result
        return branching.branch(operations.truth(result), lambda: chain(right, position + 1), lambda: result)

    return chain(evaluate(node.left, frame), 0)


def _compared(operator: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(operator, ast.Is | ast.IsNot):
        flag = operations.identical(left, right)
    elif isinstance(operator, ast.In | ast.NotIn):
        flag = operations.contains(right, left)
    else:
        return operations.binary(OPERATORS[type(operator)], left, right)
    return operations.negated(flag) if isinstance(operator, ast.IsNot | ast.NotIn) else flag


@_value.register
def _named(node: ast.NamedExpr, frame: Frame) -> Any:
    value = evaluate(node.value, frame)
    frame.store(node.target.id, value)
    return value


def _items(nodes: Sequence[ast.expr], frame: Frame) -> list[Any]:
    """The values of the items of a display or the arguments of a call, with those behind a `*` spread out."""
    items: list[Any] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            items += iteration.iterator_of(evaluate(node.value, frame))
        else:
            items.append(evaluate(node, frame))
    return items


def _pairs(keys: Sequence[ast.expr | str | None], values: Sequence[ast.expr], frame: Frame) -> list[tuple[Any, Any]]:
    """The items of a dict display or the keywords of a call. A key of None stands for `**`."""
    pairs: list[tuple[Any, Any]] = []
    for key, value in zip(keys, values, strict=True):
        if key is None:
            pairs += call(dict, evaluate(value, frame)).items()
        else:
            name = key if isinstance(key, str) else exports.as_key(evaluate(key, frame))
            pairs.append((name, evaluate(value, frame)))
    return pairs


def _keywords(keywords: Sequence[ast.keyword], frame: Frame) -> dict[str, Any]:
    """The keyword arguments of a call, with those behind a `**` spread out. A repeated name raises TypeError."""
    found: dict[str, Any] = {}
    for name, value in _pairs([each.arg for each in keywords], [each.value for each in keywords], frame):
        if name in found:
            errors.throw(TypeError(f"got multiple values for keyword argument {name!r}"))
        found[name] = value
    return found


@_value.register
def _tuple(node: ast.Tuple, frame: Frame) -> Any:
    return tuple(_items(node.elts, frame))


@_value.register
def _list(node: ast.List, frame: Frame) -> Any:
    return heap.made(_items(node.elts, frame))


@_value.register
def _set(node: ast.Set, frame: Frame) -> Any:
    return heap.made(set(exports.as_key(_items(node.elts, frame))))


@_value.register
def _dict(node: ast.Dict, frame: Frame) -> Any:
    return heap.made(dict(_pairs(node.keys, node.values, frame)))


def _joined(*parts: str) -> str:
    return "".join(parts)


@_value.register
def _text(node: ast.JoinedStr, frame: Frame) -> Any:
    """An f-string. If a part is known only at run time, the joining is deferred until then."""
    parts = [evaluate(part, frame) for part in node.values]
    return _joined(*parts) if all(isinstance(part, str) for part in parts) else Deferred(str, _joined, tuple(parts))


@_value.register
def _formatted(node: ast.FormattedValue, frame: Frame) -> Any:
    value = evaluate(node.value, frame)
    if node.conversion in _CONVERSIONS:
        value = call(_CONVERSIONS[node.conversion], value)
    return call(format, value, "" if node.format_spec is None else evaluate(node.format_spec, frame))


@_value.register
def _call(node: ast.Call, frame: Frame) -> Any:
    """A call. `super()`, `eval` and `locals` are handled here, because they need the caller's frame."""
    function = evaluate(node.func, frame)
    args = _items(node.args, frame)
    kwargs = _keywords(node.keywords, frame)
    frame.at(node.func.end_lineno or node.lineno)
    if args and isinstance(node.args[0], ast.GeneratorExp):
        args[0].is_unnamed = True
    if function is builtins.super and not args:
        spec = frame.definition.node.args
        positional = [*spec.posonlyargs, *spec.args]
        args = [frame.load("__class__"), frame.load(positional[0].arg)]
    if function is builtins.eval:
        return _evaluated_text(frame, *args, **kwargs)
    if function is builtins.locals:
        return heap.made({name: value for name in frame.variables if (value := frame.look_up(name)) is not UNBOUND})
    return session().invoke(function, args, kwargs)


def _evaluated_text(frame: Frame, text: Any, *namespaces: Any) -> Any:
    """`eval` of a known text, which sees the frame's names and those in the namespaces."""
    source = exports.Loan().plain(text, "the text for eval")
    if not isinstance(source, str):
        raise UnsupportedError("eval takes only text in a jitted function")
    body = errors.natively(ast.parse, source.strip(), mode="eval").body
    line = frame.activation.place.line if frame.activation else 0
    for node in ast.walk(body):
        vars(node).update(lineno=line, col_offset=0, end_lineno=None)
    names: dict[str, Any] = {}
    for namespace in filter(None, namespaces):
        names.update(namespace.items())
    inner = frame.inner(names)
    for name, value in names.items():
        inner.store(name, value)
    return evaluate(body, inner)


def closure(node: ast.FunctionDef | ast.Lambda, frame: Frame) -> Closure:
    """The function that a `def` or a `lambda` makes. Its defaults are evaluated now."""
    definition: Definition = frame.definition.nested(node)
    named = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    kwdefaults = {parameter.arg: evaluate(default, frame) for parameter, default in named if default is not None}
    return Closure(definition, frame, _items(node.args.defaults, frame), kwdefaults)


_value.register(ast.Lambda, closure)


class _Generated(iteration.Pushing):
    """The items of a comprehension. `item` computes each from the frame in which the clauses' targets are bound."""

    def __init__(self, node: Comprehension, frame: Frame, item: Callable[[Frame], Any]) -> None:
        super().__init__(GeneratorType)
        self.clauses = node.generators
        self.item = item
        self.first = evaluate(node.generators[0].iter, frame)
        self.frame = frame.inner(assigned_names(clause.target for clause in self.clauses))
        self.has_closures = any(isinstance(inner, ast.Lambda) for inner in ast.walk(node))

    def _bound(self, clause: ast.comprehension, value: Any, outer: Frame) -> Frame:
        """The frame in which a clause's target is bound to a value.

        Each item gets a new frame, so that no loop has to carry the target. A comprehension with a lambda in it shares
        one frame, as Python does, because the lambda could tell the difference.
        """
        frame = outer if self.has_closures else outer.inner(assigned_names([clause.target]))
        assign(clause.target, value, frame)
        return frame

    def push(self, body: Callable[[Any], None], status: Status, outline: Outline) -> None:
        def nest(depth: int, outer: Frame) -> None:
            if depth == len(self.clauses):
                body(self.item(outer))
                return
            clause = self.clauses[depth]

            def tested(frame: Frame, tests: Sequence[ast.expr]) -> None:
                if tests:
                    branching.branch(holds(tests[0], frame), lambda: tested(frame, tests[1:]), lambda: None)
                else:
                    nest(depth + 1, frame)

            def visit(value: Any) -> None:
                tested(self._bound(clause, value, outer), clause.ifs)

            items = self.first if depth == 0 else evaluate(clause.iter, outer)
            iteration.for_each(items, visit, status, outline)

        nest(0, self.frame)

    def items(self) -> Iterator[Any]:
        def nest(depth: int, outer: Frame) -> Iterator[Any]:
            if depth == len(self.clauses):
                yield self.item(outer)
                return
            clause = self.clauses[depth]
            for value in iteration.iterator_of(self.first if depth == 0 else evaluate(clause.iter, outer)):
                frame = self._bound(clause, value, outer)
                if all(exports.as_key(holds(test, frame)) for test in clause.ifs):
                    yield from nest(depth + 1, frame)

        return nest(0, self.frame)


@_value.register
def _generator(node: ast.GeneratorExp, frame: Frame) -> Any:
    return _Generated(node, frame, lambda inner: evaluate(node.elt, inner))


@_value.register
def _list_comprehension(node: ast.ListComp, frame: Frame) -> Any:
    items = _Generated(node, frame, lambda inner: evaluate(node.elt, inner))
    result = heap.made([])
    iteration.for_each(items, lambda item: lists.append(result, item), Status())
    return result


@_value.register
def _set_comprehension(node: ast.SetComp, frame: Frame) -> Any:
    return heap.made(set(_Generated(node, frame, lambda inner: exports.as_key(evaluate(node.elt, inner)))))


@_value.register
def _dict_comprehension(node: ast.DictComp, frame: Frame) -> Any:
    def pair(inner: Frame) -> tuple[Any, Any]:
        return exports.as_key(evaluate(node.key, inner)), evaluate(node.value, inner)

    return heap.made(dict(_Generated(node, frame, pair)))


def assign(target: ast.expr, value: Any, frame: Frame) -> None:
    """Bind a target to a value, or delete it for UNBOUND."""
    if isinstance(target, ast.Tuple | ast.List):
        _unpack(target, value, frame)
    else:
        _, write = place(target, frame)
        write(value)


def place(target: ast.expr, frame: Frame) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    """How to read and how to write a name, an attribute or an item. Its parts are evaluated once, now."""
    if isinstance(target, ast.Name):
        return lambda: evaluate(target, frame), lambda value: frame.store(target.id, value)
    assert isinstance(target, ast.Attribute | ast.Subscript)
    owner = _value(target.value, frame)
    if isinstance(target, ast.Attribute):
        key = target.attr
        get, put = attributes.get, attributes.assign
    else:
        key = evaluate(target.slice, frame)
        get, put = operations.get_item, operations.set_item
    frame.at(target.lineno)
    return lambda: heap.filled(get(owner, key)), lambda value: put(owner, key, value)


def _unpack(target: ast.Tuple | ast.List, value: Any, frame: Frame) -> None:
    """Bind each of several targets, of which one may have a `*`, to its part of a value."""
    targets = target.elts
    star = next((k for k, each in enumerate(targets) if isinstance(each, ast.Starred)), None)

    def parts(whole: Any) -> tuple[Any, ...]:
        if star is None:
            return tuple(iteration.unpacked(whole, len(targets)))
        items = list(iteration.iterator_of(whole))
        needed = len(targets) - 1
        if len(items) < needed:
            errors.throw(ValueError(f"not enough values to unpack (expected at least {needed}, got {len(items)})"))
        end = star + len(items) - needed
        return *items[:star], heap.made(items[star:end]), *items[end:]

    frame.at(target.lineno)
    values = [UNBOUND] * len(targets) if value is UNBOUND else branching.by_cases(parts, value)
    for each, item in zip(targets, values, strict=True):
        assign(each.value if isinstance(each, ast.Starred) else each, item, frame)

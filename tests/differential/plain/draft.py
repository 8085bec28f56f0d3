"""A program that is being written: its lines so far, and the values that the next line may use.

Every name keeps one type. The types "int" and "float" are Python's, and any other is a NumPy dtype. Sizes are
symbolic, so that the shapes in a line match whatever sizes the program is called with.
"""

import contextlib
import dataclasses
import itertools

INDENT = "    "
RISK = 0.02  # the share of indices, divisors and the like that are not kept safe


@dataclasses.dataclass(frozen=True)
class Size:
    """Sizes with one name are equal. Only a call with unusually small arrays makes a size less than `least`."""

    name: str
    least: int

    def shortened(self):
        return Size(f"{self.name} - 1", max(self.least - 1, 0))

    def halved(self):
        return Size(f"ceil(({self.name}) / 2)", (self.least + 1) // 2)

    def times(self, other):
        return Size(" * ".join(sorted([f"({self.name})", f"({other.name})"])), self.least * other.least)


def fixed(size):
    return Size(str(size), size)


@dataclasses.dataclass(frozen=True)
class Value:
    """An expression and its type. For a list, the type is that of the items."""

    text: str
    dtype: str
    shape: tuple[Size, ...] = ()
    is_list: bool = False
    is_assignable: bool = False
    is_writable: bool = True  # false for an array of indices, which must stay in range, and a list that is iterated
    is_captured: bool = False
    below: Size | None = None  # a loop's counter is a position in an axis of this size

    @property
    def is_scalar(self):
        return not self.shape and not self.is_list

    @property
    def is_array(self):
        return bool(self.shape) and not self.is_list

    def seen_as(self, text, shape):
        """A view of this array."""
        return Value(text, self.dtype, tuple(shape), is_writable=self.is_writable)


def is_float(dtype):
    return dtype.startswith("float")


def is_pythons(dtype):
    return dtype in ("int", "float")


@dataclasses.dataclass
class Function:
    """A function that is being written. Its type of result is None if that is settled only at its end."""

    result: str | None
    lines: list = dataclasses.field(default_factory=list)
    own_names: set = dataclasses.field(default_factory=set)
    outer_names: set = dataclasses.field(default_factory=set)  # that it assigns, so must declare
    level: int = 1  # of indentation
    is_in_loop: bool = False

    def text(self, name, parameters):
        """The lines of the definition. The names of globals are in capitals."""
        declarations = [f"{'global' if each.isupper() else 'nonlocal'} {each}" for each in sorted(self.outer_names)]
        return [f"def {name}({', '.join(parameters)}):", *(INDENT + each for each in declarations), *self.lines]


class Draft:
    def __init__(self, random, rules, values, dtypes, budget):
        self.random = random
        self.rules = rules  # each function that writes a statement, and its weight
        self.values = list(values)  # those in scope, the newest last
        self.dtypes = dtypes  # of the program's arrays
        self.budget = budget  # how many more statements to write
        self.function = Function(None, own_names={value.text for value in values if not value.is_captured})
        self.helpers = []  # the text of each function at the top of the module
        self.early_returns = {}  # the values in scope at each, by the placeholder for its results
        self.depth = 0  # of blocks, counted through calls
        self.loop_depth = 0
        self.deepest_loop = 0
        self._numbers = itertools.count()

    def chance(self, probability):
        return self.random.random() < probability

    def is_risky(self):
        return self.chance(RISK)

    def choose(self, *options):
        return self.random.choice(options)

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def pick(self, test):
        """A value in scope that passes the test, or None. The newest is the likeliest, so that it gets used."""
        found = [value for value in self.values if test(value)]
        if not found:
            return None
        return found[-1] if self.chance(0.4) else self.random.choice(found)

    def name(self, prefix):
        name = f"{prefix}{next(self._numbers)}"
        self.function.own_names.add(name)
        return name

    def line(self, text):
        self.function.lines.append(INDENT * self.function.level + text)

    def define(self, prefix, value):
        """Give a value a new name."""
        named = dataclasses.replace(value, text=self.name(prefix), is_assignable=True, is_captured=False, below=None)
        self.line(f"{named.text} = {value.text}")
        self.values.append(named)
        return named

    def target(self, value):
        """The text of a value that is about to be assigned."""
        if value.text.isidentifier() and value.text not in self.function.own_names:
            self.function.outer_names.add(value.text)
        return value.text

    def statement(self):
        """Write one statement. A rule that finds no operands gives False, and has written nothing."""
        self.budget -= 1
        while self.weighted(self.rules)(self) is False:
            pass

    def statements(self, most=2):
        self.statement()
        for _ in range(self.random.randrange(most)):
            if self.budget > 0:
                self.statement()

    @contextlib.contextmanager
    def scope(self, *values):
        """These values, and the names that are defined inside, are not used afterwards."""
        outer = self.values
        self.values = [*outer, *values]
        yield
        self.values = outer

    @contextlib.contextmanager
    def block(self, header, *values):
        self.line(f"{header}:")
        self.function.level += 1
        self.depth += 1
        with self.scope(*values):
            yield
        self.depth -= 1
        self.function.level -= 1

    @contextlib.contextmanager
    def repeated(self):
        self.loop_depth += 1
        self.deepest_loop = max(self.deepest_loop, self.loop_depth)
        yield
        self.loop_depth -= 1

    @contextlib.contextmanager
    def loop(self, header, *values):
        was_in_loop = self.function.is_in_loop
        self.function.is_in_loop = True
        with self.repeated(), self.block(header, *values):
            yield
        self.function.is_in_loop = was_in_loop

    @contextlib.contextmanager
    def inside(self, function):
        outer = self.function
        self.function = function
        self.depth += 1
        with self.scope():
            yield
        self.depth -= 1
        self.function = outer

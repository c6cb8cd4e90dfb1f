"""A question about one layer, and its answer."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from convspec.diagnostics import UsageError, fault
from convspec.diagnostics.words import did_you_mean, quoted, shortened
from convspec.dims import Condition, NotFixed, Size, Undecided, all_of, at_least, names_in, substitute, symbol
from convspec.dims.expression import Evaluator, ExpressionError, bounded
from convspec.dims.intset import EVERYTHING, POSITIVE, IntSet
from convspec.layers.dialects import DIALECTS, GENERIC, Dialect
from convspec.layers.options import PADDING_WORDS, sizes_in

QUANTITIES = ("padding", "output", "input", "kernel", "stride", "dilation", "output_padding")
LAYERS = {"conv": "conv{n}d", "pool": "max_pool{n}d", "transposed": "conv_transpose{n}d"}

_BETWEEN_AXES = re.compile(r"(?:(?<=[\dA-Z])|(?<=^[a-z])|(?<=x[a-z]))x(?=\w)|×|\sx\s|(?<=\d)X(?=\d)")
_MOST_AXES = 3


class AxisValues(NamedTuple):
    """Every quantity of a layer on one axis. In a question, None is what was not given."""

    input: Any = None
    kernel: Any = None
    stride: Any = None
    dilation: Any = None
    padding: Any = None
    """`(before, after)`, or a word."""
    output: Any = None
    """A size, or in a question `same`."""
    output_padding: Any = None

    @property
    def names(self) -> frozenset[str]:
        return names_in(*sizes_in(tuple(self)))

    @property
    def domains(self) -> dict[str, IntSet]:
        """A name is at least 1, unless it stands only for amounts of padding."""
        positive = self._replace(padding=None, output_padding=None).names
        return {name: POSITIVE if name in positive else EVERYTHING for name in sorted(self.names)}

    def given(self, values: Mapping[str, Size]) -> AxisValues:
        def replaced(value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(map(replaced, value))
            return value if value is None or isinstance(value, str) else substitute(value, values)

        return AxisValues(*map(replaced, self))


class Question(NamedTuple):
    """The quantity to find for one layer, with what is given on each axis."""

    quantity: str
    axes: tuple[AxisValues, ...]
    layer: str = "conv"
    dialect: Dialect = GENERIC
    assumes: Condition = True
    """What the given expressions need in order to be valid: `n/2 - 1` needs an even n from 4."""

    @property
    def transposed(self) -> bool:
        return self.layer == "transposed"

    @property
    def domains(self) -> dict[str, IntSet]:
        """The values that each name can take."""
        found: dict[str, IntSet] = {}
        for axis in self.axes:
            found |= {name: members & found.get(name, EVERYTHING) for name, members in axis.domains.items()}
        return dict(sorted(found.items()))


class Solution(NamedTuple):
    """Values for every axis that answer the question wherever `when` holds."""

    axes: tuple[AxisValues, ...]
    when: Condition = True
    remark: str = ""


class Answer(NamedTuple):
    question: Question
    solutions: tuple[Solution, ...]
    """Best first."""
    ranges: tuple[IntSet, ...] = ()
    """For a question in numbers, every value of the quantity on each axis (of the total, for padding)."""
    notes: tuple[str, ...] = ()
    confirmed: bool = False
    confirmed_at: tuple[Mapping[str, int], ...] = ()

    @property
    def best(self) -> dict[str, list[Any]]:
        """The first solution's quantities, with one entry per axis."""
        if not self.solutions:
            raise fault("unsolvable", "; ".join(self.notes))
        return {name: [getattr(axis, name) for axis in self.solutions[0].axes] for name in AxisValues._fields}


def ask(quantity: str, layer: str = "conv", framework: str | None = None, **given: Any) -> Question:
    """A value is an integer, a name or an expression, or one of these per axis: `224x225` or `(224, 225)`."""
    quantity = quantity.replace("-", "_")
    _check_choice("quantity", quantity, QUANTITIES)
    _check_choice("layer", layer, LAYERS)
    if framework:
        _check_choice("framework", framework, DIALECTS)
    for name in given:
        if name not in QUANTITIES:
            raise UsageError(f"a layer has no quantity `{name}`{did_you_mean(name, QUANTITIES)}")
    needs: list[Condition] = []
    values = {name: _per_axis(name, value, needs) for name, value in given.items() if value is not None}
    if quantity == "output_padding" and layer == "conv":
        layer = "transposed"
    _check_given(quantity, layer, values)
    rank = max(map(len, values.values()), default=1)
    if rank > _MOST_AXES or any(len(value) not in (1, rank) for value in values.values()):
        raise UsageError(f"give one value for all axes, or one for each of at most {_MOST_AXES} axes")
    dialect = DIALECTS[framework] if framework else GENERIC
    axes = (AxisValues(**{name: value[index % len(value)] for name, value in values.items()}) for index in range(rank))
    filled = tuple(_with_defaults(axis, quantity, layer, dialect) for axis in axes)
    return Question(quantity, filled, layer, dialect, all_of(needs))


def _check_choice(what: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise UsageError(f"the {what} must be {quoted(choices, 'or')}, not `{value}`")


def _check_given(quantity: str, layer: str, values: Mapping[str, list[Any]]) -> None:
    if quantity in values:
        raise UsageError(f"`{_flag(quantity)}` is what is being solved for, so it cannot be given")
    if layer != "transposed" and "output_padding" in (quantity, *values):
        raise UsageError("only a transposed convolution has an output padding: add `--layer transposed`")
    needs_output = quantity in ("input", "stride")
    for name in ("kernel", "output") if needs_output else ("kernel",):
        if name != quantity and name not in values:
            raise UsageError(f"solving for the {quantity.replace('_', ' ')} needs `{_flag(name)}`")
    if needs_output and "same" in values["output"]:
        raise UsageError(f"`--output same` depends on the {quantity}, so give the output as a size")


def _with_defaults(axis: AxisValues, quantity: str, layer: str, dialect: Dialect) -> AxisValues:
    by_kernel = layer == "pool" and dialect.pool_stride_is_kernel
    if by_kernel and quantity == "kernel" and axis.stride is None:
        raise UsageError("a pool's stride defaults to its kernel, so solving for the kernel needs `--stride`")
    defaults = {"stride": axis.kernel if by_kernel else 1, "dilation": 1, "output": "same"}
    defaults |= {} if quantity == "kernel" else {"padding": "valid"}
    if axis.input is None and quantity != "input":
        defaults["input"] = symbol("n")
    return axis._replace(
        **{name: value for name, value in defaults.items() if getattr(axis, name) is None and name != quantity}
    )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _per_axis(name: str, value: Any, needs: list[Condition]) -> list[Any]:
    """Adds to `needs` what an expression asks of its names."""
    if isinstance(value, str):
        word = value.strip().lower().replace("-", "_")
        if (name == "padding" and word in PADDING_WORDS) or (name == "output" and word == "same"):
            return [word]
        if word in PADDING_WORDS:
            raise UsageError(f"`{word}` is a padding: give it as `--padding {word}`, and `{_flag(name)}` as a size")
        value = [_evaluate(name, part, needs) for part in _BETWEEN_AXES.split(value.strip())]
        value = value[0] if len(value) == 1 else value
    entries = value if isinstance(value, Sequence) else [value]
    if not entries:
        raise UsageError(f"`{_flag(name)}` has no value")
    if name != "padding":
        return [_size(name, entry, 0 if name == "output_padding" else 1, needs) for entry in entries]
    pairs = [entry if isinstance(entry, list | tuple) else (entry, entry) for entry in entries]
    if any(len(pair) != 2 for pair in pairs):
        raise UsageError("uneven padding is a pair for each axis, as in `--padding '[[0, 1]]'`")
    return [tuple(_size(name, amount, 0, needs) for amount in pair) for pair in pairs]


def _evaluate(name: str, text: str, needs: list[Condition]) -> Any:
    def require(condition: Condition, message: str) -> None:
        if condition is False:
            raise ExpressionError(message)
        needs.append(condition)

    try:
        return Evaluator(symbol, require)(text)
    except (ExpressionError, NotFixed, Undecided) as error:
        raise UsageError(f"`{_flag(name)}`: {error}") from None


def _size(name: str, value: Any, least: int, needs: list[Condition]) -> Size:
    value = _evaluate(name, value, needs) if isinstance(value, str) else value
    if hasattr(value, "names"):
        needs.append(at_least(value, least))
        return value  # type: ignore[no-any-return]
    try:
        number = bounded(value.__index__()) if not isinstance(value, bool) else None
    except (AttributeError, ExpressionError):
        number = None
    if number is None or number < least:
        raise UsageError(f"`{_flag(name)}` must be an integer from {least} or a name, not `{shortened(str(value))}`")
    return int(number)

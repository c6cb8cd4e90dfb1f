"""The arguments that a row's `args` may hold.

Each function in `modules` lists its module's arguments as its own parameters. The annotations here, such as `Count`
and `Kernel`, say which values the real module accepts. `Any` is for a flag that Python reads by its truth, or for
something with no bearing on shapes.
"""

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, NamedTuple

from convspec.readers.yolo.values import is_integer, is_list, is_number

NO_DEFAULT = inspect.Parameter.empty


class ArgumentType(NamedTuple):
    """The values that an argument may have."""

    description: str
    accepts: Callable[[Any], bool]
    scaled: bool = False
    """Whether the scale's width applies to it."""
    blocks: Callable[[Any], int] = lambda _: 0
    """How many inner blocks a value asks for, which has a limit."""


def _list_of(value: Any, least: float = -math.inf, *lengths: int) -> bool:
    """Whether it lists whole numbers from `least`, and has one of `lengths` if any are given."""
    if not is_list(value):
        return False
    return (not lengths or len(value) in lengths) and all(is_integer(item, least) for item in value)


def _pair(value: Any, least: int) -> bool:
    return is_integer(value, least) or _list_of(value, least, 2)


def _pair_or_single(value: Any, least: int) -> bool:
    return _pair(value, least) or _list_of(value, least, 1)


def _two_kernels(value: Any) -> bool:
    return is_list(value) and len(value) > 1 and _pair(value[0], 1) and _pair(value[1], 1)


def _padding(value: Any) -> bool:
    return value in (None, "same", "valid") or _pair_or_single(value, 0)


def _sides(value: Any) -> bool:
    return is_integer(value) or _list_of(value, -math.inf, 2, 4)


def _keypoints(value: Any) -> bool:
    return _list_of(value, 1, 2) and value[1] in (2, 3)


ANYTHING = ArgumentType("anything", lambda _: True)
ACTIVATION = ArgumentType("an activation", lambda _: True)
TIMES = ArgumentType("a whole number", lambda v: isinstance(v, int), blocks=int)
WIDTH = ArgumentType("a number of channels above 0", lambda v: is_number(v) and v > 0, scaled=True)

Flag = Annotated[bool, ArgumentType("`True` or `False`", lambda v: isinstance(v, bool))]
"""A flag that goes on to PyTorch's own code, which takes nothing else."""
Act = Annotated[Any, ACTIVATION]
Width = Annotated[int, WIDTH]
Count = Annotated[int, ArgumentType("a whole number from 1", lambda v: is_integer(v, 1))]
Integer = Annotated[int, ArgumentType("a whole number", is_integer)]
Amount = Annotated[int, ArgumentType("a whole number from 0", lambda v: is_integer(v, 0))]
Times = Annotated[int, TIMES]
"""A count for `range`, to which a negative one means none."""
CountOrTrue = Annotated[int, ArgumentType("a whole number from 1", lambda v: v is True or is_integer(v, 1))]
"""`True` counts as 1 in Python's own arithmetic, and in a convolution that is built but never run."""
Number = Annotated[float, ArgumentType("a number", is_number)]
NumberOrNone = Annotated[Any, ArgumentType("None or a number", lambda v: v is None or is_number(v))]
NotNegative = Annotated[float, ArgumentType("a number from 0", lambda v: is_number(v) and v >= 0)]
Probability = Annotated[float, ArgumentType("a number from 0 to 1", lambda v: is_number(v) and 0 <= v <= 1)]
Counts = Annotated[Any, ArgumentType("a list of whole numbers from 1", lambda v: _list_of(v, 1), blocks=len)]
Integers = Annotated[Any, ArgumentType("a list of whole numbers", _list_of, blocks=len)]
Kernel = Annotated[Any, ArgumentType("a whole number from 1, or a pair", lambda v: v is True or _pair(v, 1))]
Kernels = Annotated[Any, ArgumentType("a list of two kernels", _two_kernels)]
Pair = Annotated[Any, ArgumentType("a whole number from 1, or a pair", lambda v: _pair_or_single(v, 1))]
PairOrNone = Annotated[Any, ArgumentType("None, a whole number from 1, or a pair", lambda v: v is None or _pair(v, 1))]
PoolStride = Annotated[
    Any, ArgumentType("None, a whole number from 1, or a pair", lambda v: v is None or _pair_or_single(v, 1))
]
Divisor = Annotated[
    Any, ArgumentType("None, or a whole number other than 0", lambda v: v is None or (is_integer(v) and v != 0))
]
PadAmount = Annotated[Any, ArgumentType("a whole number from 0, or a pair", lambda v: _pair_or_single(v, 0))]
Padding = Annotated[Any, ArgumentType("None, a whole number from 0, or a pair", _padding)]
Sides = Annotated[Any, ArgumentType("a whole number, or `[left, right, top, bottom]`", _sides)]
Keypoints = Annotated[Any, ArgumentType("`[points, values]`, with 2 or 3 values", _keypoints)]


def type_of(annotation: Any) -> ArgumentType:
    """The type that an annotation holds. A type stands for itself."""
    found: ArgumentType = ANYTHING if annotation is Any else getattr(annotation, "__metadata__", [annotation])[0]
    return found


class Parameter(NamedTuple):
    name: str
    type: ArgumentType
    default: Any = NO_DEFAULT


class Signature(NamedTuple):
    """The arguments that a row gives to a module."""

    parameters: tuple[Parameter, ...]
    takes_more: bool = False
    """Whether further arguments are dropped."""
    takes_repeats: bool = False
    """Whether the row's repeats become the inner count `n`, where other modules are stacked."""

    @property
    def fewest(self) -> int:
        return sum(parameter.default is NO_DEFAULT for parameter in self.parameters)

    def takes(self, count: int) -> bool:
        return count >= self.fewest and (self.takes_more or count <= len(self.parameters))

    def position(self, name: str) -> int | None:
        return next((index for index, parameter in enumerate(self.parameters) if parameter.name == name), None)

    def __str__(self) -> str:
        shown = (name if default is NO_DEFAULT else f"{name}={default}" for name, _, default in self.parameters)
        return f"[{', '.join(shown)}]"


@cache
def signature_of(build: Callable[..., Any]) -> Signature:
    """The parameters after the call and the input. A keyword-only `n` takes the repeats, and `*_` the surplus."""
    found = list(inspect.signature(build).parameters.values())[2:]
    kinds = {one.kind for one in found}
    positional = (one for one in found if one.kind is one.POSITIONAL_OR_KEYWORD)
    return Signature(
        tuple(Parameter(one.name, type_of(one.annotation), one.default) for one in positional),
        takes_more=inspect.Parameter.VAR_POSITIONAL in kinds,
        takes_repeats=inspect.Parameter.KEYWORD_ONLY in kinds,
    )

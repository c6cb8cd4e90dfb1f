"""Sets of integers from 0 up that are periodic piece by piece, as every set of valid sizes is."""

from __future__ import annotations

import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from convspec import limits
from convspec.dims.ranges import Range, describe
from convspec.dims.size import Undecided

_NO, _YES = b"\0", b"\1"
_FLIP = bytes.maketrans(_NO + _YES, _YES + _NO)
_SHORT_PERIOD = 2**12


class Piece(NamedTuple):
    """From `start` up to but not including `stop`, n is a member when `pattern[n % len(pattern)]` is 1."""

    start: int
    stop: int | None
    pattern: bytes


class IntSet:
    """An immutable set. `==` compares how two sets are stored; `a ^ b` is empty when they are the same."""

    __slots__ = ("_hash", "_patterns", "_starts")

    def __init__(self, pieces: Iterable[tuple[int, bytes]] = ()) -> None:
        """Each piece is a start and a pattern, and lasts until the next start."""
        starts, patterns = [0], [_NO]
        for start, long_pattern in pieces:
            pattern = _one_period(long_pattern)
            # Let the new pattern take over every piece before it that it agrees with.
            while starts and _agree(patterns[-1], pattern, starts[-1], start):
                start = starts.pop()
                patterns.pop()
            if len(starts) > 1 and _agree(patterns[-2], patterns[-1], starts[-1], start):
                del starts[-1], patterns[-1]
            if not patterns or patterns[-1] != pattern:
                starts.append(start)
                patterns.append(pattern)
        self._starts, self._patterns = tuple(starts), tuple(patterns)
        self._hash: int | None = None

    @classmethod
    def between(cls, low: int, high: int | None = None, step: int = 1) -> IntSet:
        if high is not None and high < max(low, 0):
            return cls()
        if step > limits.PERIOD and high is not None and (high - low) // step < limits.DECISION_STEPS:
            return cls.of(range(low, high + 1, step))
        pattern = bytearray(check_period(step))
        pattern[low % step] = 1
        return cls([(max(low, 0), bytes(pattern)), *([] if high is None else [(high + 1, _NO)])])

    @classmethod
    def of(cls, members: Iterable[int]) -> IntSet:
        return cls(piece for n in sorted(set(members)) for piece in ((n, _YES), (n + 1, _NO)))

    @classmethod
    def covering(cls, ranges: Iterable[Range]) -> IntSet:
        spans = list(ranges)
        result = cls.of(span.min for span in spans if span.min == span.max)
        for span in spans:
            if span.min != span.max:
                result |= cls.between(*span)
        return result

    @classmethod
    def interleaved(cls, classes: Sequence[IntSet]) -> IntSet:
        """The set of `len(classes)*k + r` for each k in `classes[r]`."""
        count = len(classes)
        pieces = []
        for start, patterns in _side_by_side(classes):
            length = math.lcm(*map(len, patterns))
            woven = bytearray(check_period(length * count))
            for residue, pattern in enumerate(patterns):
                woven[residue::count] = pattern * (length // len(pattern))
            pieces.append((start * count, bytes(woven)))
        return cls(pieces)

    def within(self, low: int, high: int | None = None, step: int = 1) -> IntSet:
        return self & IntSet.between(low, high, step)

    def along(self, step: int, offset: int) -> IntSet:
        """The k for which `step*k + offset` is a member. `step` is positive."""
        pieces = []
        for start, _, pattern in self.pieces():
            length = len(pattern)
            if length % step == 0:
                picks = _stretch(pattern, offset, length)[::step]
            else:
                picks = bytes(pattern[(step * k + offset) % length] for k in range(length // math.gcd(length, step)))
            pieces.append((max(0, -((offset - start) // step)), picks))
        return IntSet(pieces)

    def pieces(self) -> Iterator[Piece]:
        return map(Piece, self._starts, [*self._starts[1:], None], self._patterns)

    @property
    def period(self) -> int:
        """The period of the endless last piece."""
        return len(self._patterns[-1])

    @property
    def is_finite(self) -> bool:
        return self._patterns[-1] == _NO

    @property
    def min(self) -> int:
        return next(iter(self))

    @property
    def max(self) -> int | None:
        return self.before(self._starts[-1]) if self.is_finite else None

    def count(self) -> float:
        if not self.is_finite:
            return math.inf

        def below(n: int, pattern: bytes) -> int:
            return n // len(pattern) * pattern.count(1) + pattern.count(1, 0, n % len(pattern))

        return sum(below(stop, pattern) - below(start, pattern) for start, stop, pattern in self.pieces() if stop)

    def after(self, n: int) -> int | None:
        """The smallest member from `n` up."""
        n = max(n, 0)
        for index in range(bisect_right(self._starts, n) - 1, len(self._starts)):
            n, pattern = max(n, self._starts[index]), self._patterns[index]
            phase = n % len(pattern)
            found = pattern.find(1, phase)
            if found < 0 and (found := pattern.find(1)) >= 0:
                found += len(pattern)
            if found >= 0 and (index + 1 == len(self._starts) or n - phase + found < self._starts[index + 1]):
                return n - phase + found
        return None

    def before(self, n: int) -> int | None:
        """The largest member from `n` down."""
        for index in reversed(range(bisect_right(self._starts, n))):
            pattern = self._patterns[index]
            phase = n % len(pattern)
            if pattern != _NO:
                found = pattern.rfind(1, 0, phase + 1)
                member = n - phase + (found if found >= 0 else pattern.rfind(1) - len(pattern))
                if member >= self._starts[index]:
                    return member
            n = self._starts[index] - 1
        return None

    def __iter__(self) -> Iterator[int]:
        n = self.after(0)
        while n is not None:
            yield n
            n = self.after(n + 1)

    def __str__(self) -> str:
        return describe(self)

    def __repr__(self) -> str:
        return f"<IntSet: {self}>"

    def __contains__(self, n: int) -> bool:
        pattern = self._pattern_at(n)
        return n >= 0 and pattern[n % len(pattern)] == 1

    def __bool__(self) -> bool:
        return self.after(0) is not None

    def __invert__(self) -> IntSet:
        return IntSet((start, pattern.translate(_FLIP)) for start, _, pattern in self.pieces())

    def __and__(self, other: IntSet) -> IntSet:
        return self._combine(other, operator.and_)

    def __or__(self, other: IntSet) -> IntSet:
        return self._combine(other, operator.or_)

    def __xor__(self, other: IntSet) -> IntSet:
        return self._combine(other, operator.xor)

    def __sub__(self, other: IntSet) -> IntSet:
        return self._combine(other, lambda a, b: a & ~b)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IntSet) and (self._starts, self._patterns) == (other._starts, other._patterns)

    def __reduce__(self) -> tuple[object, ...]:
        """Without its hash, which differs between processes."""
        return IntSet, (list(zip(self._starts, self._patterns, strict=True)),)

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self._starts, self._patterns))
        return self._hash

    def _pattern_at(self, n: int) -> bytes:
        return self._patterns[bisect_right(self._starts, n) - 1]

    def _combine(self, other: IntSet, operation: Callable[[int, int], int]) -> IntSet:
        return IntSet((start, _combined(operation, a, b)) for start, (a, b) in _side_by_side([self, other]))


def _side_by_side(sets: Sequence[IntSet]) -> Iterator[tuple[int, list[bytes]]]:
    """Each start of a piece in any of `sets`, with every set's pattern from there to the next start."""
    starts = sorted({start for members in sets for start in members._starts})
    for start, stop in zip(starts, [*starts[1:], None], strict=True):
        patterns = [members._pattern_at(start) for members in sets]
        lengths = [len(pattern) for pattern in patterns]
        if stop is not None and math.lcm(*lengths) > max(stop - start, *lengths, _SHORT_PERIOD):
            # The piece ends before the patterns would repeat together, so give them all its length instead.
            length = check_period(stop - start)
            patterns = [_stretch(_stretch(pattern, start, length), -start, length) for pattern in patterns]
        yield start, patterns


def _combined(operation: Callable[[int, int], int], a: bytes, b: bytes) -> bytes:
    """Two patterns combined bit by bit. Long ones are common, so the easy cases come first."""
    if len(a) < len(b):
        return _combined(lambda x, y: operation(y, x), b, a)
    if len(b) == 1:
        off, on = operation(0, b[0]), operation(1, b[0])
        if off == on:
            return bytes([on])
        return a if on else a.translate(_FLIP)
    # A pattern with one member, under an operation that adds none, keeps it or loses it.
    member = a.find(1)
    if len(a) % len(b) == 0 and member == a.rfind(1) and not operation(0, 0) and not operation(0, 1):
        return a if operation(1, b[member % len(b)]) else _NO
    length = check_period(math.lcm(len(a), len(b)))
    x, y = (int.from_bytes(pattern * (length // len(pattern))) for pattern in (a, b))
    return operation(x, y).to_bytes(length)


def check_period(length: int) -> int:
    if length > limits.PERIOD:
        raise Undecided(f"the sizes repeat with a period above {limits.PERIOD:,}")
    return length


def _one_period(pattern: bytes) -> bytes:
    for prime in _prime_factors(len(pattern)):
        shorter = len(pattern) // prime
        if pattern.startswith(memoryview(pattern)[shorter:]):
            pattern = pattern[:shorter]
    return pattern


@lru_cache(maxsize=1024)
def _prime_factors(number: int) -> tuple[int, ...]:
    """Each as often as it divides."""
    prime = least_prime(number)
    return (prime, *_prime_factors(number // prime)) if number > 1 else ()


def least_prime(number: int) -> int:
    """The least prime factor; the number itself if that factor is too large to split by anyway."""
    last = min(math.isqrt(number), limits.DECISION_STEPS)
    return next((p for p in range(2, last + 1) if number % p == 0), number)


def _agree(a: bytes, b: bytes, start: int, stop: int) -> bool:
    """Whether two patterns, each one period long, have the same members from `start` up to `stop`."""
    # Two periodic sequences that agree for the sum of their periods agree for ever.
    length = stop - start
    if length >= len(a) + len(b) or a == b:
        return a == b
    return length <= 0 or _stretch(a, start, length) == _stretch(b, start, length)


def _stretch(pattern: bytes, start: int, length: int) -> bytes:
    """The membership of `length` integers from `start`."""
    head = pattern[start % len(pattern) : start % len(pattern) + length]
    whole, rest = divmod(length - len(head), len(pattern))
    return head + pattern * whole + pattern[:rest]


NOTHING = IntSet()
EVERYTHING = IntSet.between(0)
POSITIVE = IntSet.between(1)

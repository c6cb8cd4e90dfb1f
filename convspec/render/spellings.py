"""How a numeric padding is written in a spec and in each framework."""

from __future__ import annotations

from convspec.dims import all_of, any_of, unequal
from convspec.layers.dialects import KERAS, ONNX, PYTORCH, Dialect
from convspec.layers.needs import Need
from convspec.layers.spelling import option_text, shortest
from convspec.solve.axis import impossible, window_of
from convspec.solve.confirming import refusal
from convspec.solve.question import Question, Solution


def spellings(question: Question, solution: Solution) -> list[tuple[str, str]]:
    """Each one's name, and what to write there or why nothing will do."""
    padding = _Padding(question, solution)
    return [
        ("spec", padding.spec()),
        ("PyTorch", padding.pytorch()),
        ("Keras", padding.keras()),
        ("ONNX", padding.onnx()),
    ]


class _Padding:
    def __init__(self, question: Question, solution: Solution) -> None:
        self._question, self._solution = question, solution
        self._pairs: list[tuple[int, int]] = [axis.padding for axis in solution.axes]
        self._extras: list[int] = [axis.output_padding or 0 for axis in solution.axes]

    def spec(self) -> str:
        text = f"padding: {option_text(shortest('padding', self._pairs))}"
        if any(self._extras):
            text += f", output_padding: {option_text(shortest('output_padding', self._extras))}"
        return text

    def pytorch(self) -> str:
        layer, pairs, extras = self._question.layer, self._pairs, self._extras
        refused = self._refusal(PYTORCH)
        if refused and layer == "transposed":
            zeros = _last_axis_first([(0, extra) for extra in extras])
            return f"none: output_padding must be below the stride. F.pad(y, {zeros}) gives the size, without the bias"
        extra = f", output_padding={_per_axis(extras)}" if any(extras) else ""
        if all(before == after for before, after in pairs) and not refused:  # a pool pads by half its kernel at most
            return f"padding={_per_axis([before for before, _ in pairs])}{extra}"
        if layer == "transposed":
            slices = ", ".join(f"{before}:{-after or ''}" for before, after in pairs)
            return f"padding=0{extra}, then y[..., {slices}]"
        if layer == "conv" and all(axis.stride == 1 and axis.output == axis.input for axis in self._solution.axes):
            return 'padding="same"'
        value = ', value=float("-inf")' if layer == "pool" else ""
        return f"F.pad(x, {_last_axis_first(pairs)}{value}), then padding=0"

    def keras(self) -> str:
        if refused := self._refusal(KERAS):
            return f"none: {refused.message}"
        for word in ("valid", "same"):
            if self._is_in_keras(word):
                return f'padding="{word}"'
        pairs = self._pairs
        amounts = pairs[0] if len(pairs) == 1 else tuple(pairs)
        if self._question.transposed:
            crop = f", then Cropping{len(pairs)}D({amounts})" if any(map(any, pairs)) else ""
            return f'padding="valid", output_padding={_per_axis(self._extras)}{crop}'
        if self._question.layer == "pool":
            return f'ops.pad(x, {((0, 0), *pairs, (0, 0))}, constant_values=float("-inf")), then padding="valid"'
        return f'ZeroPadding{len(pairs)}D({amounts}), then padding="valid"'

    def onnx(self) -> str:
        if refused := self._refusal(ONNX):
            return f"none: {refused.message}"
        befores, afters = zip(*self._pairs, strict=True)
        return f"pads={[*befores, *afters]}" + (f", output_padding={self._extras}" if any(self._extras) else "")

    def _refusal(self, dialect: Dialect) -> Need | None:
        return refusal(self._question._replace(dialect=dialect), self._solution.axes)

    def _is_in_keras(self, word: str) -> bool:
        """Whether Keras's `word` comes to this padding."""
        in_keras = self._question._replace(dialect=KERAS)
        for axis in self._solution.axes:
            window = window_of(in_keras, axis._replace(padding=word, output_padding=None))
            goal = window_of(self._question, axis)
            differs = any_of([unequal(window.before, goal.before), unequal(window.after, goal.after)])
            if not impossible(all_of([differs, self._solution.when]), self._question.domains):
                return False
        return True


def _per_axis(values: list[int]) -> str:
    return str(values[0] if len(set(values)) == 1 else tuple(values))


def _last_axis_first(pairs: list[tuple[int, int]]) -> tuple[int, ...]:
    """As `F.pad` takes them."""
    return tuple(amount for pair in reversed(pairs) for amount in pair)

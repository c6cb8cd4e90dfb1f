"""Puts a failure, its cause and its checked fixes together."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from convspec import limits
from convspec.analysis.verdict import SIZE_RULES, Failure, certain_failures
from convspec.diagnostics import Diagnostic, Fix, Label, Span
from convspec.diagnostics.words import counted, headline, listed
from convspec.dims import shape_text
from convspec.fixes import input_sizes, insertions, omissions
from convspec.fixes.causes import Cause, cause_of, has_own_cause, hidden_failures, upsamples, without_consequences
from convspec.fixes.changes import Change, count_changes, with_later_uses
from convspec.fixes.checker import Advice, FixChecker, fault_of
from convspec.fixes.in_code import CodeChecker
from convspec.fixes.slips import Slips
from convspec.fixes.window_changes import instead_of_same, window_changes
from convspec.graph import Node, Requirement
from convspec.graph.network import Network
from convspec.layers.arithmetic import Arithmetic
from convspec.layers.base import axis_name
from convspec.layers.needs import DeclaredSize, Divisor, ExpectedShape, Merge, Need
from convspec.limits import Budget

_MOST_EDITS = 3
_NO_FIX = "no other input size, and no simple change to the layers before it, was found that fixes this"
_NO_EDIT = "no simple change to the layers before it was found that fixes this"


def errors(network: Network, failures: Sequence[Failure], budget: Budget) -> list[Diagnostic]:
    """A finding for each failure that has a cause of its own, earliest layer first."""
    hidden = hidden_failures(network, failures) if network.is_spec else []
    failures = sorted([*failures, *hidden], key=lambda failure: failure.requirement.position)
    shown = without_consequences(failures[: limits.ERRORS])
    found = []
    for failure in shown:
        # A hidden failure's fixes are tried where it can be reached, beside everything else that fails there.
        base, others = (failure.network, certain_failures(failure.network)) if failure in hidden else (network, shown)
        excused = (other for other in others if fault_of(other) != fault_of(failure))
        found.append(_error(FixChecker(base, excused, budget), failure))
    if (more := len(failures) - limits.ERRORS) > 0:
        found[-1] = found[-1]._replace(notes=(*found[-1].notes, f"{counted(more, 'later error')} left out"))
    return found


def spilling(checker: FixChecker, node: Node) -> Sequence[Fix | str]:
    """The fixes for a `view` that runs, but cuts its samples into other rows: as if it had failed."""
    need = Need(False, "shape-mismatch", "", {}, "shape", about=Divisor(1, 1))
    failure = Failure(Requirement(need, node.path, node.origin, node.inputs, node.index), checker.network)
    edits = _LayerFixes(checker, failure, Cause()).plain(windows=False)
    return [*islice(edits, _MOST_EDITS - 1), *input_sizes.advise(checker, failure).help]


def _error(checker: FixChecker, failure: Failure) -> Diagnostic:
    requirement, need, example = failure.requirement, failure.requirement.need, failure.example
    if own := failure.network.explain(requirement, example):
        return own
    cause = cause_of(requirement, failure.network.graph) if need.rule in SIZE_RULES else Cause()
    message = headline(requirement.layer, need.message, example)
    labels = [*cause.labels, *requirement.origin.labels(need.option)]
    notes = list(cause.notes)
    if checker.network.is_code and requirement.operands and need.axis is not None:
        a, b = (requirement.tensors[index].shape or () for index in requirement.operands)
        # Axes go by an image's names, which those of tokens or features must not be given.
        if len(a) == len(b) and (name := axis_name(need.axis, a, failure.network.dialect)) != cause.axis:
            message = message.replace(f"{name} {need.about.a}", shape_text(a)).replace(
                f"{name} {need.about.b}", shape_text(b)
            )
    if failure.conflict:
        others = f"no other {listed(example)} {'works' if len(example) == 1 else 'work'}"
        message += f", and {others if example else 'no size works'}"
        notes += [f"`{other.layer}` needs {other.condition}" for other in failure.conflict]
    elif failure.fluke:
        notes.append(failure.fluke)
    elif failure.always:
        message += ", and at every other size"
    else:
        claims = (checker.network.graph.claims.get(name) for name in example)
        labels += [Label(claim.span, "claimed here") for claim in claims if claim and claim.span]
    if requirement.layer in checker.network.mode.strict_merges:
        notes.append("it runs only where one of the two has shrunk to 1, and broadcasts by accident")
    has_fixes = need.rule in (*SIZE_RULES, "unsupported-by-framework")
    advice = _search(checker, failure, cause) if has_fixes and checker.pay_for_copy() else Advice()
    cut_short = checker.budget.cut_short
    stopped = checker.budget.take_notes(found_a_fix=any(isinstance(each, Fix) for each in advice.help))
    if advice.help and checker.meets_unchecked:
        notes.append("a later part of the model cannot be checked, so a fix may uncover another error there")
    # Checked fixes; failing that, the shape rule's own hint; failing that, that there is none.
    help = advice.help or ([need.fill(need.help)] if need.help else [])
    has_layer = requirement.layer or requirement.origin.kind
    if not help and need.rule in SIZE_RULES and need.rule != "model-error" and has_layer and not cut_short:
        help = [_no_fix(checker, failure, cause)]
    if checker.network.is_code and help and isinstance(help[0], Fix):
        labels += _slip_labels(help[0], cause, [requirement.span, *(label.span for label in labels)])
    return Diagnostic(
        need.rule,
        message,
        requirement.span,
        layer=requirement.layer,
        labels=tuple(labels),
        notes=(*notes, *advice.notes, *stopped),
        counterexample=dict(example) or None,
        causes=tuple(node.path for node in cause.blamed),
    ).with_help(help)


def _slip_labels(fix: Fix, cause: Cause, marked: Sequence[Span | None]) -> Iterator[Label]:
    """The lines that the best fix changes, where nothing else marks them."""
    lines = {(span.file, span.line) for span in marked if span}
    unmarked = {edit.span.line: edit.span for edit in fix.edits if (edit.span.file, edit.span.line) not in lines}
    for span in unmarked.values():
        for step in cause.steps:
            if step.remark and (built := step.node.origin.written) and built.holds(span):
                yield Label(built, f"`{step.node.path}` {step.remark}")
                break
        else:
            if span != span.start:  # an insertion has nothing to mark
                yield Label(span, "the first fix changes this")


def _search(checker: FixChecker, failure: Failure, cause: Cause) -> Advice:
    """Changes to the layers and other input sizes, with the kind that was likelier meant first."""
    need, is_code = failure.requirement.need, checker.network.is_code
    is_pytorch = is_code and checker.network.dialect.name == "pytorch"
    if is_pytorch and (missing := omissions.omission(checker, failure)):
        return Advice([missing])
    rule = need.rule
    # Where no value of a free size works, only a fixed size is left to change.
    tried_all = failure.conflict and not failure.example.keys() <= checker.network.graph.batch_sizes
    about_sizes = rule in SIZE_RULES and not tried_all and cause.axis != "channels"
    sizes, notes, is_bounded, is_remote = input_sizes.advise(checker, failure) if about_sizes else Advice()
    if not checker.network.editable:
        return Advice(sizes, notes)
    layers = _LayerFixes(checker, failure, cause)
    if is_code and need.help and need.axis == 0:  # no layer is to blame for the batch
        return Advice([need.fill(need.help), *sizes], notes)
    if is_pytorch:
        sizes = sizes or [*filter(None, [omissions.other_channels(checker, failure)])]
    if undoing := layers.undoing(guess=is_remote):
        others = layers.of_counts() if is_code else layers.of_options()
        return Advice([*undoing, *islice(others, _MOST_EDITS - len(undoing)), *sizes], notes)
    # Where a layer rounded or ran out of input, the network is likely right and the size wrong.
    # But a declared count is wrong whatever was rounded, and branches that agree only on small inputs differ in stride.
    is_structural = isinstance(need.about, DeclaredSize) or (is_bounded and failure.requirement.operands)
    rounds = any(step.rounds for step in cause.steps) and not is_structural
    size_first = bool(sizes) and (rule == "input-too-small" or rounds)
    if is_code:
        # The input's size is the data's, so what plainly suits the layers to it comes first.
        plain = list(islice(layers.plain(windows=not size_first), _MOST_EDITS))
        rest = [] if plain else list(islice(layers.compensating(guess=not size_first), _MOST_EDITS - 1))
        is_tied = not size_first and _keeps_size(failure)
        return Advice([*plain, *rest, *sizes] if is_tied else [*plain, *sizes, *rest], notes)
    edits = list(islice(layers.compensating(guess=not size_first), _MOST_EDITS))
    return Advice([*sizes, *edits] if size_first else [*edits, *sizes], notes)


def _keeps_size(failure: Failure) -> bool:
    """Whether the output is expected to be as large as the input, so that another input alone is not what was meant."""
    about, graph = failure.requirement.need.about, failure.network.graph
    space = graph.dialect.spatial
    sizes = ((tensor.shape or ())[space] for tensor in graph.inputs.values())
    return isinstance(about, ExpectedShape) and any(each and each == tuple(about.wanted[space]) for each in sizes)


def _no_fix(checker: FixChecker, failure: Failure, cause: Cause) -> str:
    """Says that no fix was found, and which number is wrong."""
    need = failure.requirement.need
    # Where one size fails, others may well work.
    text = _NO_EDIT if failure.example or input_sizes.some_may_work(checker) else _NO_FIX
    axis = "the " + {"in_features": "features", "shape": "size"}.get(need.option or "", cause.axis or "size")
    axis = axis.replace("the axis", "axis")
    if need.mismatch:
        return f"{text}: {axis} must be {need.mismatch.declared}, not {need.mismatch.actual}"
    if isinstance(need.about, Merge):
        return f"{text}: {axis} must be the same on both branches, not {need.about.a} and {need.about.b}"
    if isinstance(need.about, Divisor):
        return f"{text}: {need.about.count} must be a multiple of {need.about.divisor}"
    if (node := failure.node) and isinstance(node.layer, Arithmetic) and need.option == "shape":
        x, stored = node.input_shapes[0], node.layer.stored
        fitting = tuple(1 if own == 1 else size for size, own in zip(x[::-1], stored[::-1], strict=False))[::-1]
        return f"{text}: the stored tensor must be {shape_text(fitting)}, not {shape_text(stored)}"
    return text


class _LayerFixes:
    """The changes to layers that mend one failure. None is offered twice."""

    def __init__(self, checker: FixChecker, failure: Failure, cause: Cause) -> None:
        self._checker, self._failure, self._cause = checker, failure, cause
        self._node = failure.node
        self._slips = Slips(failure, cause, checker.budget)
        self._tried: list[Change] = []
        self._offered: list[Change] = []
        self._in_code = CodeChecker(checker, failure) if checker.network.is_code else None
        self._partial: list[Callable[[], Fix]] = []
        """Those after which a later layer fails for a reason of its own."""

    def undoing(self, *, guess: bool) -> list[Fix]:
        """The likeliest slip, put right. With `guess`, even a number that is hardly out of line."""
        found = list(islice(self._checked(self._slips.undoing()), 1))
        return found or list(islice(self._checked(self._slips.plausible() if guess else ()), 1))

    def plain(self, *, windows: bool) -> Iterator[Fix]:
        """The obvious fixes for code: declare the counts that really come in, or resize where a layer rounded."""
        checker, requirement = self._checker, self._failure.requirement
        counts = [*filter(None, [omissions.global_pooling(checker, self._node)]), *self.of_counts()]
        yield from counts or (fix() for fix in self._partial[:1])
        if not counts and not self._partial:
            yield from self.of_options() if windows else ()
            rounds = self._cause.axis and any(step.rounds for step in self._cause.steps)
            if requirement.operands and not self._offered and rounds:
                yield from insertions.matching(checker, self._failure)

    def of_counts(self) -> Iterator[Fix]:
        yield from self._checked(count_changes(self._failure, self._node, self._cause))
        if self._in_code and self._node is None:
            yield from self._in_code.recounted()

    def of_options(self) -> Iterator[Fix]:
        """Options that suit the sizes as they are."""
        need, network, node = self._failure.requirement.need, self._failure.network, self._node
        budget = self._checker.budget
        yield from self.of_counts()
        if node is not None and need.rule == "unsupported-by-framework" and need.option == "padding":
            yield from self._checked(instead_of_same(network, node))
        elif node is not None and need.rule == "input-too-small":
            yield from self._checked(window_changes(network, [node, *self._cause.blamed], budget))
        elif need.rule in SIZE_RULES:
            suspects = [step.node for step in self._cause.steps if step.remark]
            yield from self._checked(window_changes(network, suspects, budget))

    def compensating(self, *, guess: bool) -> Iterator[Fix]:
        """Fixes where no number looks mistyped: other options; with `guess`, any ordinary number; then new layers."""
        checker, failure, cause = self._checker, self._failure, self._cause
        yield from self.of_options()
        if guess and not self._offered:
            yield from islice(self._checked(self._slips.plausible()), 2)
        if self._offered and not any(step.rounds for step in cause.steps):
            return
        if not self._offered:
            yield from (fix() for fix in self._partial[:1])
        resizes = (step.window or upsamples(step.node) for step in cause.steps if step.before != step.after)
        is_image = not self._in_code or (cause.axis and any(resizes))
        if failure.requirement.operands and cause.axis not in ("batch", "channels") and is_image:
            yield from insertions.matching(checker, failure)
        elif (
            isinstance(failure.requirement.need.about, ExpectedShape) and checker.network.is_spec and not self._offered
        ):
            suspects = [step.node for step in cause.steps if step.remark and not step.rounds]
            yield from insertions.cropping(checker, failure, window_changes(failure.network, suspects, checker.budget))

    def _checked(self, changes: Iterable[Change]) -> Iterator[Fix]:
        checker = self._checker
        if self._in_code:
            changes = (with_later_uses(each, self._failure.network, checker.network) for each in changes)
        for change in changes:
            is_part = any(change.edits and change.edits.items() <= wider.edits.items() for wider in self._offered)
            if is_part or any(change[1:] == other[1:] for other in self._tried):
                continue
            self._tried.append(change)
            changed = checker.network.rewritten([change.retyped]) if change.retyped else checker.edited(change.edits)
            if changed is None:
                continue
            left = checker.remaining(changed)
            if self._in_code:
                yield from self._on_the_code(self._in_code, change, left)
            elif left == [] and not checker.runs_by_accident(changed):
                self._offered.append(change)
                yield self._fix(change, changed)
            elif left and all(has_own_cause(later, self._failure) for later in left):
                text = f"{change.text}; `{left[0].requirement.layer}` then fails for a reason of its own"
                self._partial.append(partial(self._fix, change._replace(text=text), changed))

    def _on_the_code(self, code: CodeChecker, change: Change, left: list[Failure] | None) -> Iterator[Fix]:
        """Confirm a change on the model itself. `left` is what still fails on the recorded graph."""
        # The layer after a `view` may state its size again, and is then changed with it.
        is_view = any("shape" in edit.options for edit in change.edits.values())
        found = code.confirmed(change) if is_view or not left else None
        # A long list of layers to build otherwise is no alternative to what has been offered.
        if found is None or (self._offered and not found.fix.edits and len(change.edits) > _MOST_EDITS):
            return
        if found.is_whole:
            self._offered.append(change)
            yield found.fix
        else:
            self._partial.append(lambda: found.fix)

    def _fix(self, change: Change, changed: Network) -> Fix:
        return Fix(change.text, (change.retyped,)) if change.retyped else self._checker.fix(change.text, changed)

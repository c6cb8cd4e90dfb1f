"""A program in Keras's functional style: a function for each kind of block, and last `build_model`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from convspec.diagnostics import fault
from convspec.diagnostics.words import shortened
from convspec.writers.code.names import Namespace, ascii_word, snake_case
from convspec.writers.code.program import Program
from convspec.writers.code.scopes import (
    BlockCode,
    CodeLine,
    CodeScope,
    Path,
    docstring,
    named,
    path_of,
    rendered,
    scoped,
    shared_definitions,
    tensors_in,
)
from convspec.writers.code.step import Statement
from convspec.writers.code.syntax import (
    CallCode,
    Code,
    Keyword,
    bracketed,
    call,
    filled,
    flat,
    laid_out,
    literal,
    placeholders,
)
from convspec.writers.keras.step import KerasStep

BUILD = "build_model"
_LOCALS = ("name",)


class BlockFunctions:
    def __init__(self, program: Program[KerasStep]) -> None:
        self._program = program
        self._names = program.definitions.names
        self._names.reserve([BUILD])
        self._calls: dict[CodeScope[KerasStep], CallCode] = {}
        self._counts_on_batch = _counts_on_batch(program)
        steps = _needed(program)
        self.layer_names, self._input_names = _layer_names(program, steps)
        """By placeholder, for the layers that are part of the model."""
        root = scoped(program, steps)
        self.parts = []
        for shared in shared_definitions(root, self._draft):
            name = Namespace(self._names, ("x", "y", *_LOCALS)).take(snake_case(shared.type))
            self._names.reserve([name])
            self._calls |= {use: call(name, *use.inputs, *arguments) for use, arguments in shared.arguments.items()}
            body = shared.draft.body
            header = laid_out(call(name, *body.parameters, *shared.parameters, "name"), 0, "def ", ":")
            self.parts.append("\n".join([*header, *rendered(body.lines, 1)]))
        self.parts.append(self._build(root))

    def _statements(self, scope: CodeScope[KerasStep]) -> list[tuple[Path, Statement]]:
        prefix = _joined(scope.path)

        def name(whole: str) -> str:
            return f'f"{{name}}{whole.removeprefix(prefix)}"' if scope.path else literal(whole)

        found = []
        for key, member in scope.members:
            if isinstance(member, CodeScope):
                use = self._calls[member]
                use = use._replace(arguments=(*use.arguments, Keyword("name=", name(_joined(member.path)))))
                found.append((key, Statement(tuple(member.outputs), use)))
            else:
                labels = {
                    label: name(self.layer_names[label]) for label, _ in member.labels if label in self.layer_names
                }
                found += [(key, each._replace(code=filled(each.code, labels))) for each in member.statements]
        return found

    def _draft(self, scope: CodeScope[KerasStep]) -> BlockCode:
        return BlockCode(named(scope, self._statements(scope), self._names, _LOCALS).returning())

    def _build(self, root: CodeScope[KerasStep]) -> str:
        program = self._program
        body = named(root, self._statements(root), self._names, keep_inputs=True)
        inputs = [
            CodeLine(f"{variable} = ", self._input(name))
            for variable, name in zip(body.parameters, program.inputs, strict=True)
        ]
        name = literal(ascii_word(root.type)) if root.type else None
        model = call("keras.Model", _one_or_list(body.parameters), _one_or_list(body.results), name=name)
        lines = rendered([*inputs, *body.lines, CodeLine("return ", model)], 1)
        return "\n".join([f"def {BUILD}():", *docstring(program.description(), 1), *lines])

    def _input(self, name: str) -> CallCode:
        graph, sizes = self._program.graph, self._program.inputs[name].real_shape
        if not sizes:
            message = f"cannot write the input `{shortened(name)}` in Keras: it is a scalar, and needs a batch axis"
            raise fault("not-convertible", message, graph.input_spans[name])
        batch, *shape = (size if isinstance(size, int) else None for size in sizes)
        readers = {node.type for node in graph.nodes if graph.inputs[name] in node.inputs}
        return call(
            "keras.Input",
            shape,
            batch_size=batch if self._counts_on_batch else None,
            dtype=literal("int32") if readers == {"embedding"} else None,
            name=literal(self._input_names[name]),
        )


def _one_or_list(names: Sequence[str]) -> Code:
    return names[0] if len(names) == 1 else bracketed(names)


def _joined(path: Path) -> str:
    return "_".join(map(ascii_word, path))


def _counts_on_batch(program: Program[KerasStep]) -> bool:
    """Whether some layer treats the batch axis like any other. If none does, the model takes any batch size."""
    batches = {shape[:1] for shape in program.shapes.values()}
    return len(batches) > 1 or any(step.counts_on_batch for step in program.steps)


def _needed(program: Program[KerasStep]) -> list[KerasStep]:
    """The steps, cut down to what the outputs depend on. A Keras model holds nothing else."""
    wanted = {value.code for value in program.outputs.values()}
    for step in reversed(program.steps):
        kept = []
        for statement in reversed(step.statements):
            if wanted.intersection(statement.targets):
                wanted.update(tensors_in(statement.code))
                kept.append(statement)
        step.statements = kept[::-1]
    return [step for step in program.steps if step.statements]


class _OperationNames:
    """The names that Keras may give to the operations in a file. No layer may have one of them."""

    def __init__(self, steps: Sequence[KerasStep]) -> None:
        text = " ".join(flat(statement.code) for step in steps for statement in step.statements)
        self._stems = {*re.findall(r"\bops\.(\w+)", text), "get_item", "absolute"}

    def __contains__(self, name: object) -> bool:
        return re.sub(r"_\d+$", "", str(name)) in self._stems


def _layer_names(program: Program[KerasStep], steps: Sequence[KerasStep]) -> tuple[dict[str, str], dict[str, str]]:
    """A name for each layer and each input. Layers with weights choose first, and added ones last."""
    automatic, names = _OperationNames(steps), Namespace()

    def take(wanted: str) -> str:
        return names.take(f"{wanted}_layer" if wanted in automatic else wanted)

    inputs = {name: take(ascii_word(name)) for name in program.inputs}
    by_turn = defaultdict(list)
    for step in steps:
        used = {name for statement in step.statements for name in placeholders(statement.code)}
        holders, whole = {weight.holder for weight in step.weights}, _joined(path_of(step))
        labels = [label for label in step.labels if label.placeholder in used]
        for placeholder, suffix in labels:
            added = bool(suffix) and len(labels) > 1
            by_turn[added, placeholder not in holders].append((placeholder, f"{whole}_{suffix}" if added else whole))
    return {placeholder: take(wanted) for turn in sorted(by_turn) for placeholder, wanted in by_turn[turn]}, inputs

"""A program as `nn.Module` classes: one for each kind of block, and last the network's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from convspec.writers.code.emitter import Statement
from convspec.writers.code.names import camel_case
from convspec.writers.code.program import Program
from convspec.writers.code.scopes import Path, Scope, docstring, named, rendered, scoped, tensors_in
from convspec.writers.code.syntax import CallCode, call, filled, laid_out
from convspec.writers.code.variants import Draft, variants
from convspec.writers.pytorch.attributes import Attributes, Module
from convspec.writers.pytorch.step import TorchStep

_Keyed = tuple[Path, Statement]


class Classes:
    def __init__(self, program: Program[TorchStep]) -> None:
        self._program = program
        self._names = program.definitions.names
        self._constructors: dict[Scope[TorchStep], CallCode] = {}
        self._placeholders: dict[Scope[TorchStep], str] = {}
        self._keys: dict[str, tuple[Scope[TorchStep], str]] = {}
        root = scoped(program, [step for step in program.steps if step.statements])
        network_name = self._names.take(camel_case(root.type) if root.type[:1].isalpha() else "Model")
        self.parts = []
        for variant in variants(root, self._draft):
            name = self._names.take(camel_case(variant.type))
            self._constructors |= {use: call(name, *arguments) for use, arguments in variant.arguments.items()}
            self.parts.append(_class(name, variant.draft, variant.parameters))
        self.parts.append(_class(network_name, self._draft(root), [], docstring(program.description(), 1)))

    def key(self, placeholder: str) -> str:
        """A module's name in the `state_dict`."""
        scope, key = self._keys[placeholder]
        return f"{self.key(self._placeholders[scope])}.{key}" if scope.path else key

    def _draft(self, scope: Scope[TorchStep]) -> Draft:
        modules: list[Module] = []
        statements: list[_Keyed] = []
        for key, member in scope.members:
            if isinstance(member, Scope):
                placeholder = self._placeholders[member] = self._program.placeholder("m")
                modules.append(Module(key, placeholder, self._constructors[member], True))
                statements.append((key, Statement(tuple(member.outputs), call(placeholder, *member.inputs))))
            else:
                modules += [Module(key, *member.module, bool(member.weights))] if member.module else []
                statements += [(key, statement) for statement in member.statements]
        attributes = Attributes(modules)
        self._keys |= {placeholder: (scope, place.key) for placeholder, place in attributes.places.items()}
        statements, chains = _chained(statements, attributes.lists, scope.outputs)
        places = {placeholder: place.code for placeholder, place in attributes.places.items()}
        statements = [(key, each._replace(code=filled(each.code, places))) for key, each in statements]
        body = named(scope, statements, self._names).returning()
        return Draft(body, tuple(attributes.declarations(chains)), attributes.taken)


def _chained(
    statements: list[_Keyed], lists: dict[str, list[str]], outputs: list[str]
) -> tuple[list[_Keyed], set[str]]:
    """Call a list of modules as one `nn.Sequential`, where each only feeds the next."""
    reads = Counter(name for _, statement in statements for name in tensors_in(statement.code)) + Counter(outputs)
    slots: list[_Keyed | None] = list(statements)
    spans = {
        str(each.code.callee): (i, i + 1) for i, (_, each) in enumerate(statements) if isinstance(each.code, CallCode)
    }
    chains = set()
    for code, items in lists.items():
        if not all(item in spans for item in items):
            continue
        start, stop = spans[items[0]][0], spans[items[-1]][1]
        found = [keyed for keyed in slots[start:stop] if keyed]
        run = [statement for _, statement in found]
        tensors = [name for each in run[:1] for name in tensors_in(each.code)]
        tensors += [name for each in run for name in each.targets]
        plain = [Statement((y,), call(item, x)) for item, x, y in zip(items, tensors, tensors[1:], strict=False)]
        if run == plain and len(plain) == len(items) and all(reads[name] == 1 for name in tensors[1:-1]):
            whole = found[0][0][:-1], Statement(run[-1].targets, call(code, tensors[0]))
            slots[start:stop], spans[code] = [whole, *[None] * (stop - start - 1)], (start, stop)
            chains.add(code)
    return [keyed for keyed in slots if keyed], chains


def _class(name: str, draft: Draft, parameters: Sequence[str], about: Sequence[str] = ()) -> str:
    lines = [f"class {name}(nn.Module):", *about, *([""] if about else [])]
    if draft.declarations:
        lines += laid_out(call("__init__", "self", *parameters), 1, "def ", ":")
        lines += ["        super().__init__()", *rendered(draft.declarations, 2), ""]
    lines += laid_out(call("forward", "self", *draft.body.parameters), 1, "def ", ":")
    return "\n".join([*lines, *rendered(draft.body.lines, 2)])

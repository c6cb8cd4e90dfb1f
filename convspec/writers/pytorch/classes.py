"""A program as `nn.Module` classes: one for each kind of block, and last the network's.

Modules are stored as attributes, lists and dicts, so that the keys of the `state_dict` are the layers' paths.
"""

from __future__ import annotations

import keyword
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from convspec.writers.code.names import Namespace, ascii_word, camel_case, identifier, is_attribute
from convspec.writers.code.program import Program
from convspec.writers.code.scopes import (
    BlockCode,
    CodeLine,
    CodeScope,
    Path,
    docstring,
    named,
    rendered,
    scoped,
    shared_definitions,
    tensors_in,
)
from convspec.writers.code.step import Statement
from convspec.writers.code.syntax import CallCode, Code, Keyword, bracketed, call, filled, laid_out, literal
from convspec.writers.pytorch.step import TorchStep

_Keyed = tuple[Path, Statement]
MODULE_ATTRIBUTES = frozenset(
    """T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda double dump_patches
    eval extra_repr float forward get_buffer get_extra_state get_parameter get_submodule half ipu load_state_dict
    modules mtia named_buffers named_children named_modules named_parameters parameters register_backward_hook
    register_buffer register_forward_hook register_forward_pre_hook register_full_backward_hook
    register_full_backward_pre_hook register_load_state_dict_post_hook register_load_state_dict_pre_hook
    register_module register_parameter register_state_dict_post_hook register_state_dict_pre_hook requires_grad_
    set_extra_state set_submodule share_memory state_dict to to_empty train training type xpu zero_grad
    _apply _backward_hooks _backward_pre_hooks _buffers _call_impl _compiled_call_impl _forward_hooks
    _forward_hooks_always_called _forward_hooks_with_kwargs _forward_pre_hooks _forward_pre_hooks_with_kwargs
    _get_backward_hooks _get_backward_pre_hooks _get_name _is_full_backward_hook _load_from_state_dict
    _load_state_dict_post_hooks _load_state_dict_pre_hooks _maybe_warn_non_full_backward_hook _modules _named_members
    _non_persistent_buffers_set _parameters _register_load_state_dict_pre_hook _register_state_dict_hook
    _replicate_for_data_parallel _save_to_state_dict _slow_forward _state_dict_hooks _state_dict_pre_hooks _version
    _wrapped_call_impl""".split()  # noqa: SIM905
)
DICT_ATTRIBUTES = MODULE_ATTRIBUTES | {"clear", "items", "keys", "pop", "update", "values"}
_DEEPEST = 4


class ModuleClasses:
    def __init__(self, program: Program[TorchStep]) -> None:
        self._program = program
        self._names = program.definitions.names
        self._constructors: dict[CodeScope[TorchStep], CallCode] = {}
        self._placeholders: dict[CodeScope[TorchStep], str] = {}
        self._keys: dict[str, tuple[CodeScope[TorchStep], str]] = {}
        root = scoped(program, [step for step in program.steps if step.statements])
        network_name = self._names.take(camel_case(root.type) if root.type[:1].isalpha() else "Model")
        self.parts = []
        for shared in shared_definitions(root, self._draft):
            name = self._names.take(camel_case(shared.type))
            self._constructors |= {use: call(name, *arguments) for use, arguments in shared.arguments.items()}
            self.parts.append(_class(name, shared.draft, shared.parameters))
        self.parts.append(_class(network_name, self._draft(root), [], docstring(program.description(), 1)))

    def key(self, placeholder: str) -> str:
        """A module's name in the `state_dict`."""
        scope, key = self._keys[placeholder]
        return f"{self.key(self._placeholders[scope])}.{key}" if scope.path else key

    def _draft(self, scope: CodeScope[TorchStep]) -> BlockCode:
        modules: list[Submodule] = []
        statements: list[_Keyed] = []
        for key, member in scope.members:
            if isinstance(member, CodeScope):
                placeholder = self._placeholders[member] = self._program.placeholder("m")
                modules.append(Submodule(key, placeholder, self._constructors[member], True))
                statements.append((key, Statement(tuple(member.outputs), call(placeholder, *member.inputs))))
            else:
                modules += [Submodule(key, *member.module, bool(member.weights))] if member.module else []
                statements += [(key, statement) for statement in member.statements]
        attributes = Attributes(modules)
        self._keys |= {placeholder: (scope, place.key) for placeholder, place in attributes.places.items()}
        statements, chains = _chained(statements, attributes.lists, scope.outputs)
        places = {placeholder: place.code for placeholder, place in attributes.places.items()}
        statements = [(key, each._replace(code=filled(each.code, places))) for key, each in statements]
        body = named(scope, statements, self._names).returning()
        return BlockCode(body, tuple(attributes.declarations(chains)), attributes.taken)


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


def _class(name: str, draft: BlockCode, parameters: Sequence[str], about: Sequence[str] = ()) -> str:
    lines = [f"class {name}(nn.Module):", *about, *([""] if about else [])]
    if draft.declarations:
        lines += laid_out(call("__init__", "self", *parameters), 1, "def ", ":")
        lines += ["        super().__init__()", *rendered(draft.declarations, 2), ""]
    lines += laid_out(call("forward", "self", *draft.body.parameters), 1, "def ", ":")
    return "\n".join([*lines, *rendered(draft.body.lines, 2)])


class Submodule(NamedTuple):
    key: Path
    placeholder: str
    constructor: CallCode
    has_weights: bool


_Tree: TypeAlias = "dict[str, Submodule | _Tree]"


class ModuleLocation(NamedTuple):
    code: str
    key: str
    """Its part of a `state_dict` key."""


class Attributes:
    """Where one class keeps its submodules: as attributes, or in nested lists and dicts, by their paths."""

    def __init__(self, modules: Sequence[Submodule]) -> None:
        self.places: dict[str, ModuleLocation] = {}
        self.lists: dict[str, list[str]] = {}
        """The code for each `nn.ModuleList`, innermost first, and what its items are called by."""
        self._positions = {module.placeholder: index for index, module in enumerate(modules)}
        tree: _Tree = {}
        # Where two layers want one name, the one with weights gets it.
        displaced = [module for module in sorted(modules, key=lambda m: not m.has_weights) if not _insert(tree, module)]
        names = Namespace(tree)
        tree |= {names.take("_".join(module.key)): module for module in displaced}
        self._tree = self._settled(tree, "self", "")
        self.taken = Namespace(MODULE_ATTRIBUTES, self._tree)

    def _first(self, entry: Submodule | _Tree) -> int:
        if isinstance(entry, Submodule):
            return self._positions[entry.placeholder]
        return min(map(self._first, entry.values()))

    def _settled(self, tree: _Tree, code: str, key: str) -> _Tree:
        """In the spec's order, under names that PyTorch allows. `code` and `key` are those of the container."""
        entries = dict(sorted(tree.items(), key=lambda item: self._first(item[1])))
        top = not key
        numbered = not top and _is_list(list(entries))
        settled: _Tree = {}
        for name, entry in zip(_allowed_names(entries, top), entries.values(), strict=True):
            inner = f"self.{name}" if top else f"{code}[{name if numbered else literal(name)}]"
            if isinstance(entry, Submodule):
                settled[name], self.places[entry.placeholder] = entry, ModuleLocation(inner, key + name)
            else:
                settled[name] = self._settled(entry, inner, f"{key}{name}.")
        if numbered:
            self.lists[code] = [
                e.placeholder if isinstance(e, Submodule) else f"{code}[{n}]" for n, e in settled.items()
            ]
        return settled

    def declarations(self, chains: set[str]) -> Iterator[CodeLine]:
        """`chains` are those of `lists` that are called as a whole."""

        def declared(entry: Submodule | _Tree, code: str) -> Code:
            if isinstance(entry, Submodule):
                return entry.constructor
            if _is_list(list(entry)):
                items = [declared(inner, f"{code}[{name}]") for name, inner in entry.items()]
                return call("nn.Sequential", *items) if code in chains else call("nn.ModuleList", bracketed(items))
            pairs = (Keyword(f"{literal(n)}: ", declared(inner, f"{code}[{literal(n)}]")) for n, inner in entry.items())
            return call("nn.ModuleDict", CallCode("", tuple(pairs), "{}"))

        return (CodeLine(f"self.{name} = ", declared(entry, f"self.{name}")) for name, entry in self._tree.items())


def _allowed_names(wanted: Collection[str], top: bool) -> list[str]:
    """Attributes of the class itself at the top, and below it the keys of a container, which may be numbers."""
    reserved = MODULE_ATTRIBUTES | set(keyword.kwlist) if top else DICT_ATTRIBUTES
    numbers = set() if top else {name for name in wanted if name.isascii() and name.isdigit()}
    kept = numbers | {name for name in wanted if is_attribute(name) and name not in reserved}
    names, respelled = Namespace(reserved, kept), identifier if top else ascii_word
    return [name if name in kept else names.take(respelled(name)) for name in wanted]


def _is_list(names: list[str]) -> bool:
    return names == [str(index) for index in range(len(names))]


def _insert(tree: _Tree, module: Submodule) -> bool:
    *outer, name = module.key
    if len(outer) > _DEEPEST:
        return False
    for part in outer:
        inner = tree.setdefault(part, {})
        if isinstance(inner, Submodule):
            return False
        tree = inner
    return tree.setdefault(name, module) is module

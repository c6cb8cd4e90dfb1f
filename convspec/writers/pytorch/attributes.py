"""Where a class keeps its modules, so that the keys of its `state_dict` are the layers' paths."""

from __future__ import annotations

import keyword
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from convspec.writers.code.names import Names, ascii_word, identifier, is_attribute
from convspec.writers.code.scopes import Line, Path
from convspec.writers.code.syntax import CallCode, Code, Keyword, bracketed, call, literal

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


class Module(NamedTuple):
    key: Path
    placeholder: str
    constructor: CallCode
    has_weights: bool


_Tree: TypeAlias = "dict[str, Module | _Tree]"


class Place(NamedTuple):
    code: str
    key: str
    """Its part of a `state_dict` key."""


class Attributes:
    def __init__(self, modules: Sequence[Module]) -> None:
        self.places: dict[str, Place] = {}
        self.lists: dict[str, list[str]] = {}
        """The code for each `nn.ModuleList`, innermost first, and what its items are called by."""
        self._positions = {module.placeholder: index for index, module in enumerate(modules)}
        tree: _Tree = {}
        # Where two layers want one name, the one with weights gets it.
        displaced = [module for module in sorted(modules, key=lambda m: not m.has_weights) if not _insert(tree, module)]
        names = Names(tree)
        tree |= {names.take("_".join(module.key)): module for module in displaced}
        self._tree = self._settled(tree, "self", "")
        self.taken = Names(MODULE_ATTRIBUTES, self._tree)

    def _first(self, entry: Module | _Tree) -> int:
        if isinstance(entry, Module):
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
            if isinstance(entry, Module):
                settled[name], self.places[entry.placeholder] = entry, Place(inner, key + name)
            else:
                settled[name] = self._settled(entry, inner, f"{key}{name}.")
        if numbered:
            self.lists[code] = [e.placeholder if isinstance(e, Module) else f"{code}[{n}]" for n, e in settled.items()]
        return settled

    def declarations(self, chains: set[str]) -> Iterator[Line]:
        """`chains` are those of `lists` that are called as a whole."""

        def declared(entry: Module | _Tree, code: str) -> Code:
            if isinstance(entry, Module):
                return entry.constructor
            if _is_list(list(entry)):
                items = [declared(inner, f"{code}[{name}]") for name, inner in entry.items()]
                return call("nn.Sequential", *items) if code in chains else call("nn.ModuleList", bracketed(items))
            pairs = (Keyword(f"{literal(n)}: ", declared(inner, f"{code}[{literal(n)}]")) for n, inner in entry.items())
            return call("nn.ModuleDict", CallCode("", tuple(pairs), "{}"))

        return (Line(f"self.{name} = ", declared(entry, f"self.{name}")) for name, entry in self._tree.items())


def _allowed_names(wanted: Collection[str], top: bool) -> list[str]:
    """Attributes of the class itself at the top, and below it the keys of a container, which may be numbers."""
    reserved = MODULE_ATTRIBUTES | set(keyword.kwlist) if top else DICT_ATTRIBUTES
    numbers = set() if top else {name for name in wanted if name.isascii() and name.isdigit()}
    kept = numbers | {name for name in wanted if is_attribute(name) and name not in reserved}
    names, respelled = Names(reserved, kept), identifier if top else ascii_word
    return [name if name in kept else names.take(respelled(name)) for name in wanted]


def _is_list(names: list[str]) -> bool:
    return names == [str(index) for index in range(len(names))]


def _insert(tree: _Tree, module: Module) -> bool:
    *outer, name = module.key
    if len(outer) > _DEEPEST:
        return False
    for part in outer:
        inner = tree.setdefault(part, {})
        if isinstance(inner, Module):
            return False
        tree = inner
    return tree.setdefault(name, module) is module

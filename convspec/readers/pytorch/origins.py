"""Where a call of an operator stands in the user's code, and what its author calls it and its options."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch.nn.modules import pooling

from convspec.diagnostics import Span
from convspec.graph import Origin
from convspec.readers.python.syntax import arguments, called, file_at
from convspec.readers.pytorch import frames
from convspec.readers.pytorch.constructors import Site, argument_span, assignment, sites_of

if TYPE_CHECKING:
    from convspec.readers.pytorch.operators import TorchCall

_SAME = ("in_features", "in_channels", "stride", "padding", "dilation", "output_padding", "groups", "ceil_mode", "size")
_OPTIONS = {name: name for name in (*_SAME, "normalized_shape", "num_parameters")} | {
    "out_channels": "filters",
    "out_features": "units",
    "input_size": "in_features",
    "num_features": "in_channels",
    "num_channels": "in_channels",
    "num_groups": "groups",
    "kernel_size": "kernel",
    "output_size": "size",
    "scale_factor": "scale",
    "upscale_factor": "factor",
    "downscale_factor": "factor",
}
"""convspec's option for each of PyTorch's parameters."""
_REPLACEABLE = ("in_features", "in_channels")
"""People replace a library's first or last layer to change these."""
_POOLS = (pooling._MaxPoolNd, pooling._AvgPoolNd, pooling._LPPoolNd)
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.MatMult: "@", ast.BitAnd: "&", ast.BitOr: "|"}


class Origins:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._of_root = {site.position for site in sites_of(root) if isinstance(site, Site)}
        self._declaration = cache(self._declaration_of)
        self._written = cache(_as_written)
        self._stored = cache(_stored_operand)

    def of_call(self, call: TorchCall, rule: Any, module: Any, name: str, *, is_layer: bool) -> Origin:
        """`module` is the one that is running. With `is_layer`, the call is that module's own work."""
        here = frames.origin_now()
        is_own = _is_own(module)
        if (is_layer and call.arguments(torch.nn.Parameter)) or (not is_own and (is_layer or not module._modules)):
            return self.of_module(here, module, name)
        if not is_own:
            whole = self.of_module(here, module, name)
            return whole._replace(name=call.operation, kind=call.operation, options={}, spellings={})
        word, options, spellings = self._written(here.span, call.operation, rule)
        stored = self._stored(module, here.span) if word in _SIGNS.values() else ()
        return here._replace(name=word, kind=word, options=options, spellings=spellings, declared_at=stored)

    def of_module(self, here: Origin, module: Any, name: str) -> Origin:
        """Where no code of the user's calls it, as in a `Sequential`, it stands where it was built."""
        found = self._declaration(module, name)
        if found.declared_at and (here.span is None or not frames.is_users_file(here.span.file)):
            return found._replace(span=found.declared_at[0])
        return found._replace(span=here.span, used_at=here.used_at)

    def _declaration_of(self, module: Any, name: str) -> Origin:
        owner, _, attribute = name.rpartition(".")
        every = sites_of(module, self._root.get_submodule(owner), attribute)
        sites = [site for site in every if isinstance(site, Site)]
        own = [site.position for site in sites if site.is_own and not site.is_inner]
        # The calls that build the whole model lead to every layer, so they tell nothing of this one.
        own[1:] = [position for position in own[1:] if position not in self._of_root]
        spans = [span for each in (*every, *own) if (span := _span(each))]
        parameters = _parameters(type(module))
        options = {
            _OPTIONS[key]: span for key in parameters if key in _OPTIONS and (span := _given(every, key, parameters))
        }
        if isinstance(module, _POOLS) and "kernel" in options:  # a pool's stride is its kernel unless it is given
            options.setdefault("stride", options["kernel"])
        is_own = sites[0].is_own if sites else _is_own(self._owner(name))
        spellings = {
            option: key
            for key in parameters
            if (option := _OPTIONS.get(key)) and (is_own or option in options or option in _REPLACEABLE)
        }
        kind = type(module).__name__.removeprefix("Parametrized")
        return Origin(None, options, (), spellings, tuple(dict.fromkeys(spans)), shown_name(name) or kind, kind)

    def _owner(self, name: str) -> Any:
        """The nearest module around this one that is more than one of PyTorch's containers."""
        while name:
            name = name.rpartition(".")[0]
            if not type(module := self._root.get_submodule(name)).__module__.startswith("torch.nn.modules.container"):
                return module
        return None


def shown_name(name: str) -> str:
    """`model[1][4]` for `1.4`, which would read as a number."""
    return "model" + re.sub(r"\.(\d+)\b", r"[\1]", f".{name}") if name[:1].isdigit() else name


def _span(place: Any) -> Span | None:
    return place if isinstance(place, Span) else None if isinstance(place, Site) else frames.span_at(*place)


def _is_own(module: Any) -> bool:
    """Whether its `forward` is the user's code. With no module, it is the user who put the layers together."""
    code = getattr(inspect.unwrap(type(module).forward), "__code__", None) if module is not None else None
    return code is None or frames.is_users_file(code.co_filename)


def _parameters(kind: type) -> list[str]:
    """Of the class of PyTorch's that it is, or is derived from."""
    base: Any = next(each for each in kind.__mro__ if each.__module__.startswith("torch.nn.modules"))
    found = _after_the_first(base.__init__)
    return ["input_size", "hidden_size"] if issubclass(kind, torch.nn.RNNBase) else found  # they pass on `*args`


@cache
def _after_the_first(function: Any) -> list[str]:
    return [*inspect.signature(function).parameters][1:]


def _given(sites: Sequence[Any], parameter: str, parameters: Sequence[str]) -> Span | None:
    if sites and isinstance(span := sites[0], Span):
        call = file_at(span).expression(span)
        argument = arguments(call, parameters).get(parameter) if isinstance(call, ast.Call) else None
        return file_at(span).span_of(argument) if argument else None
    return argument_span(sites, parameter, parameters) if sites else None


def _stored_operand(module: Any, span: Span) -> tuple[Span, ...]:
    """Where the parameter of `x + self.positions` is made."""
    operands = ast.iter_child_nodes(file_at(span).operation(span) or ast.Pass())
    names = (ast.unparse(each).removeprefix("self.") for each in operands if isinstance(each, ast.Attribute))
    return tuple(found for name in names if name in module._parameters and (found := assignment(module, name)))[:1]


def _as_written(span: Span | None, operation: str, rule: Any) -> tuple[str, dict[str, Span], dict[str, str]]:
    """The word or the sign for a function's call, where it gives its options, and its names for them."""
    if span is None:
        return operation, {}, {}
    file = file_at(span)
    node = file.operation(span)
    if isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in _SIGNS:
        return _SIGNS[type(node.op)] + "=" * isinstance(node, ast.AugAssign), {}, {}
    if isinstance(node, ast.Subscript):
        return ast.unparse(node) if len(ast.unparse(node)) < 30 else "[...]", {}, {}
    if not isinstance(node, ast.Call) or called(node) != operation or rule is None:
        return (isinstance(node, ast.Call) and called(node)) or operation, {}, {}
    if operation in ("view", "reshape"):
        sizes = node.args[ast.unparse(node.func) == "torch.reshape" :]
        whole = {"shape": file.span_of(sizes[0]).to(file.span_of(sizes[-1]))} if sizes else {}
        return operation, whole, {"shape": "shape"}
    parameters = _after_the_first(rule)
    given = {_OPTIONS[key]: file.span_of(each) for key, each in arguments(node, parameters).items() if key in _OPTIONS}
    return operation, given, {_OPTIONS[key]: key for key in parameters if key in _OPTIONS}

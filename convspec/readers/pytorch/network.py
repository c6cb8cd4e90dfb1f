"""A PyTorch module as a network. Each lowering traces it afresh, so it takes the branches that those sizes take."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from convspec.diagnostics import Diagnostic, TextEdit, UsageError
from convspec.diagnostics.words import counted
from convspec.graph import Declared, Graph, Tensor, upstream
from convspec.graph.builder import Builder
from convspec.graph.network import Network
from convspec.layers.dialects import PYTORCH
from convspec.readers.importing.names import Input, free_sizes
from convspec.readers.python.syntax import edited_texts
from convspec.readers.pytorch import interface, witness
from convspec.readers.pytorch.branches import Branches
from convspec.readers.pytorch.inputs import GivenShape
from convspec.readers.pytorch.state import ModuleState
from convspec.readers.pytorch.tensor import Traced
from convspec.readers.pytorch.tracer import Tracer

_MOVES = ("reshape", "flatten", "permute", "slice", "split", "squeeze", "unsqueeze", "concat", "expand", "identity")
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class TorchNetwork(Network):
    dialect = PYTORCH
    allows_empty = has_witness = is_code = editable = True
    claims: Mapping[str, Declared] = {}
    expects: Sequence[GivenShape] = ()
    needs_values = False
    """It is being read in order to be run or converted."""
    writes_weights = False
    """Whether a trace saw `forward` write to a tensor that outlives the call."""

    rebuild: Callable[[Mapping[Path, str]], Any] | None = None
    """Builds the module again, from these texts in place of the files with these resolved paths."""

    def __init__(
        self, module: Any, inputs: Sequence[GivenShape], *, training: bool, keywords: Mapping[str, Any] = {}
    ) -> None:
        """`keywords` are plain values for the other parameters of `forward`."""
        module = getattr(module, "_orig_mod", module)  # from under `torch.compile`
        if not isinstance(module, torch.nn.Module):
            raise UsageError(f"a `torch.nn.Module` is needed, not an object of type `{type(module).__name__}`")
        if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
            raise UsageError("a TorchScript module cannot be traced; give the module that it was made from")
        self.name = self.path = type(module).__name__
        self.training = training
        self.snapshot = ModuleState(module, training=training)
        self._by_keyword, self._inputs = _bound(module, inputs, keywords)
        self._keywords = keywords
        self._spans = {name: given.span for name, given in zip(self._inputs, inputs, strict=True)}
        self.dtypes = {name: given.dtype for name, given in zip(self._inputs, inputs, strict=True) if given.dtype}
        """The inputs' element types, where they are given or the module's use of them shows it."""
        self._traces: dict[object, tuple[Graph, bool]] = {}

    def names(self) -> set[str]:
        return {name for size in free_sizes(self._inputs.values()) for name in interface.names_of(size)}

    def expecting(self, expects: Sequence[GivenShape]) -> Self:
        interface.check_names(expects, self.names())
        return self.changed(expects=tuple(expects))

    def add_inputs(self, builder: Builder, default_dtype: str) -> dict[str, Tensor]:
        tensors = {name: interface.add_input(builder, given, self._spans[name]) for name, given in self._inputs.items()}
        for name, tensor in tensors.items():
            tensor.dtype = self.dtypes.get(name, default_dtype)
        for name, claim in self.claims.items():
            builder.claim(name, *claim)
        return tensors

    def retype(self, tracer: Tracer, x: Any) -> None:
        """If `x` is an input that was given no element type, start again with one that can be an index."""
        layers = upstream([x.tensor]) if isinstance(x, Traced) else None
        if layers is None or any(node.type not in _MOVES for node in layers):
            return
        read = {x.tensor, *(tensor for node in layers for tensor in node.inputs)}
        untyped = {name: y.tensor for name, y in tracer.inputs.items() if y.tensor in read and name not in self.dtypes}
        for name, tensor in untyped.items():
            tensor.dtype = self.dtypes[name] = "int64"
        if untyped:
            tracer.builder.restart(everything=True)

    def as_arguments(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        return ([], {**values, **self._keywords}) if self._by_keyword else (list(values.values()), dict(self._keywords))

    def builder(self) -> Branches:
        builder = Branches(self.dialect, self.settings, self.mode, self.edits, allows_empty=self.allows_empty)
        builder.simplifies = not self.needs_values
        return builder

    def lower(self, builder: Builder) -> None:
        assert isinstance(builder, Branches)
        Tracer(self, builder).run()

    @cached_property
    def graph(self) -> Graph:
        """Copies that ask the same of the module share one trace."""
        mode, claims = self.mode._replace(claims=True), [*self.claims.items()] if self.mode.claims else []
        key = repr((sorted(self.settings.items()), mode, self.edits, self.needs_values, self.expects)), *claims
        if key not in self._traces:
            self._traces[key] = self.snapshot.uninterrupted(self._trace), self.writes_weights
        graph, self.writes_weights = self._traces[key]
        return graph

    def _trace(self) -> Graph:
        self.lower(builder := self.builder())
        return builder.graph

    @property
    def can_be_rewritten(self) -> bool:
        return self.rebuild is not None

    def rewritten(self, edits: Sequence[TextEdit]) -> Self | None:
        if self.rebuild is None:
            return None
        try:
            module = self.rebuild(edited_texts(edits))
        except (Exception, SystemExit):  # the edit has broken the user's code
            return None
        return self.changed(
            snapshot=ModuleState(getattr(module, "_orig_mod", module), training=self.training), _traces={}
        )

    def for_values(self) -> Self:
        return self if self.needs_values else self.changed(needs_values=True, allows_empty=False)

    def fed(self, inputs: Any) -> tuple[Self, Any]:
        return self.for_values(), inputs

    def stored_weights(self) -> Mapping[str, Any] | None:
        tracer = Tracer(self, self.builder())  # again, so that no graph keeps computed weights alive
        tracer.run()
        return None if tracer.example.is_meta else dict(tracer.context.weights)

    def disagreement(self, works: Sequence[Mapping[str, int]], fails: Sequence[Mapping[str, int]]) -> Diagnostic | None:
        return None if self.needs_values else witness.disagreement(self, works, fails)


def _bound(module: Any, inputs: Sequence[GivenShape], keywords: Mapping[str, Any]) -> tuple[bool, dict[str, Input]]:
    """Whether `forward` takes the inputs by keyword, and each under the name that `forward` has for it."""
    signature = inspect.signature(module.forward)
    names = [given.name for given in inputs if given.name is not None]
    by_keyword = any(name in signature.parameters for name in names)
    try:
        if by_keyword:
            signature.bind(**dict.fromkeys(names), **keywords)
        else:
            signature.bind(*inputs, **keywords)
    except TypeError as error:
        raise UsageError(f"cannot call `forward` with {counted(len(inputs), 'input')}: {error}") from None
    names = names or _default_names(signature, len(inputs))
    return by_keyword, {name: _named(name, given) for name, given in zip(names, inputs, strict=True)}


def _default_names(signature: inspect.Signature, count: int) -> list[str]:
    if count == 1:
        return ["input"]
    positional = [name for name, parameter in signature.parameters.items() if parameter.kind in _POSITIONAL]
    return [*positional[:count], *(f"input{index + 1}" for index in range(len(positional), count))]


def _named(name: str, given: GivenShape) -> Input:
    stem = name if name.isidentifier() else "input"
    shape = tuple(f"{stem}_{axis}" if size is None else size for axis, size in enumerate(given.sizes))
    return Input("previous" if name == "prev" else name, shape)  # in a spec, `prev` is the layer before

"""The modules that a project declares in `[tool.convspec.modules]`, or that a plugin provides."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from convspec.diagnostics import NetworkError, UsageError
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import did_you_mean, quoted, shortened
from convspec.graph import Tensor
from convspec.layers.options import REQUIRED
from convspec.layers.registry import builtin_layers, registry
from convspec.readers.yolo.modules import routing, torch_nn
from convspec.readers.yolo.modules.repositories import NAMES, YoloRepository, repository
from convspec.readers.yolo.toolkit.arguments import ANYTHING, NO_DEFAULT, WIDTH, Parameter, Signature
from convspec.readers.yolo.toolkit.call import Module, RowCall, args_only, channels
from convspec.readers.yolo.values import is_integer

KEEPS = "keeps its shape"
_BLOCK = "declared"
_TAKES = re.compile(r"takes ([1-9]\d?) numbers")


def chosen_repository(config: Mapping[str, Any]) -> YoloRepository | None:
    name = config.get("yolo-repository")
    if name is not None and name not in NAMES:
        raise UsageError(f"[tool.convspec]: `yolo-repository` must be {quoted(NAMES, 'or')}, not `{name}`")
    return None if name is None else repository(name)


def declared_modules(config: Mapping[str, Any], home: YoloRepository) -> dict[str, Module]:
    table = config.get("modules", {})
    if not isinstance(table, dict):
        raise UsageError(f'[tool.convspec]: `modules` must be a table, as in `modules = {{CBAM = "{KEEPS}"}}`')
    return {name: _declared(name, value, home) for name, value in table.items()}


def _declared(name: str, value: object, home: YoloRepository) -> Module:
    where = f"[tool.convspec.modules]: `{shortened(name)}`"
    if isinstance(value, dict):
        return _block(value, where)
    words = value.split() if isinstance(value, str) else []
    if " ".join(words).lower() == KEEPS:
        return _like(torch_nn.MODULES["nn.Identity"])
    if takes := _TAKES.fullmatch(" ".join(words).lower()):
        return taking_numbers(int(takes[1]))
    if len(words) != 2 or words[0].lower() != "like":
        forms = f'"{KEEPS}", "like MODULE" (such as "like Conv"), "takes N numbers"'
        raise UsageError(f"{where} must be {forms}, or a table that is a block")
    known = {key: module for one in (*map(repository, reversed(NAMES)), home) for key, module in one.modules.items()}
    if words[1] not in known:
        raise UsageError(f"{where} is like `{shortened(words[1])}`, which has no rule{did_you_mean(words[1], known)}")
    return _like(known[words[1]])


def taking_numbers(count: int) -> Module:
    return args_only(unknown_map, numbers=count)


def unknown_map(call: RowCall, x: Tensor, *_: Any) -> Tensor:
    y = call.unknown([x])
    call.declared = channels(y)
    return y


def _like(model: Module) -> Module:
    """A module with another's shape. Its further arguments and its parameters are its own affair."""
    signature = model.signature
    parameters = signature.parameters
    if signature.takes_repeats and parameters[0].type is WIDTH:  # only the channels of such a block show outside it
        parameters = parameters[: signature.fewest]
    if joins_on_an_axis := model.build is routing.concat:  # in its place, forks put channels or a mode
        parameters = (parameters[0]._replace(type=ANYTHING),)

    def build(call: RowCall, x: Any, **arguments: Any) -> Tensor | list[Tensor] | None:
        if joins_on_an_axis and not (is_integer(axis := arguments["axis"], -3) and axis <= 3):
            arguments = {}
        y = model.build(call, x, **arguments)
        return call.extra_params(y, None) if isinstance(y, Tensor) else y

    return model._replace(build=build, own_signature=signature._replace(parameters=parameters, takes_more=True))


def _signature(defaults: Mapping[str, Any]) -> Signature:
    """The arguments of a block or a plugin. As in stock modules, `c2` is scaled and `n` takes the repeats."""
    parameters = (Parameter(key, WIDTH if key == "c2" else ANYTHING, value) for key, value in defaults.items())
    return Signature(tuple(one for one in parameters if one.name != "n"), takes_repeats="n" in defaults)


def _block(table: Mapping[str, Any], where: str) -> Module:
    """A block, written as in a spec. The spec reader checks it, in a spec that holds nothing else."""
    from convspec.readers.spec import lower, model, network

    spec = {"convspec": 1, "input": [1, 1, 1, 1], "layers": [{"type": "identity"}], "blocks": {_BLOCK: table}}
    try:
        parsed = network.parse_spec(Source(json.dumps(spec, default=str))).parsed
    except NetworkError as error:
        raise UsageError(f"{where} is not a sound block: {error.diagnostics[0].message}") from None

    def build(call: RowCall, x: Any, **arguments: Any) -> Tensor:
        given = {key: value for key, value in arguments.items() if value is not None}
        inputs, path = tuple(x) if isinstance(x, list) else (x,), call.path("block")
        spec = lower.SpecLowering(parsed, call.builder, placed_at=call.origin)
        y = call.following(lambda: spec.use_block(_BLOCK, given, inputs, path, call.origin))[0]
        call.declared = channels(y)
        return y

    params = parsed.blocks[_BLOCK].get("params", {})
    defaults = {key: NO_DEFAULT if default == model.REQUIRED else None for key, default in params.items()}
    many = len(parsed.inputs_of(_BLOCK)) > 1
    return args_only(build, many=many, own_signature=_signature(defaults))


def from_plugin(name: str) -> Module | None:
    """A plugin's layer of this name. The row's arguments are its options, in the order declared."""
    kind = registry().find(name)
    if kind is None or kind.cls in builtin_layers():
        return None

    def build(call: RowCall, x: Any, **options: Any) -> Tensor | list[Tensor]:
        outputs = call.layers(kind, *(x if isinstance(x, list) else [x]), **{**options, **kind.implies})
        call.declared = channels(outputs[0])
        return outputs if len(outputs) > 1 else outputs[0]

    defaults = {key: NO_DEFAULT if one.default is REQUIRED else None for key, one in kind.cls.declared.items()}
    return args_only(build, many=kind.cls.arity != (1, 1), own_signature=_signature(defaults))

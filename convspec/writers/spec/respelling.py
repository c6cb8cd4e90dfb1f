"""A spec's own data, in one spelling: its blocks, constants and expectations stay, and its settings move in."""

from __future__ import annotations

from typing import Any

from convspec.layers.options import OptionError
from convspec.layers.spelling import shortest
from convspec.readers.spec.model import Entry, names_in_text, texts_in
from convspec.readers.spec.network import Spec

_ORDER = (
    *("$schema", "convspec", "name", "description", "framework", "layout", "causal", "constants", "unknowns"),
    *("sizes", "input", "inputs", "blocks", "layers", "outputs"),
)


def data_of(spec: Spec) -> dict[str, Any]:
    parsed = spec.parsed
    data = dict(parsed.data, layers=_layers(spec, None))
    data["blocks"] = {name: block | {"layers": _layers(spec, name)} for name, block in parsed.blocks.items()}
    if spec.settings:
        _apply_settings(spec, data)
    return {key: data[key] for key in _ORDER if data.get(key)}


def _apply_settings(spec: Spec, data: dict[str, Any]) -> None:
    settings, graph = spec.settings, spec.graph
    if settings.keys() - spec.parsed.declared_names:
        shapes = {name: shortest("shape", tensor.shape) for name, tensor in graph.inputs.items()}
        data |= shapes if "input" in data else {"inputs": shapes}
    for key in ("sizes", "unknowns"):
        data[key] = {name: value for name, value in data.get(key, {}).items() if name not in settings}
    used = {name for text, _ in texts_in(data, ()) for name in names_in_text(text)} | spec.parsed.declared_names
    needed = {name: value for name, value in settings.items() if name in used and value != name}
    data["constants"] = data.get("constants", {}) | needed


def _layers(spec: Spec, block: str | None) -> list[dict[str, Any]]:
    parsed = spec.parsed
    definition = parsed.blocks[block] if block else parsed.data
    inputs = definition.get("inputs", "input")
    previous = ["prev", "input"] if isinstance(inputs, str) or len(inputs) == 1 else []
    declared = {*spec.names(), *definition.get("params", ())}
    layers = []
    for entry in parsed.entries[block]:
        layer = {key: entry.data[key] for key in ("name", "type", "from") if key in entry.data} | entry.data
        if any(layer.get("from") in (name, [name]) for name in previous):
            del layer["from"]
        for key, value in entry.options.items():
            if isinstance(value, str) and value not in declared and entry.kind:
                layer[key] = entry.kind.cls.declared[key].kind.words.get(value.lower(), value)
        layers.append({key: value for key, value in layer.items() if not _is_default(entry, key, value)})
        previous = ["prev", entry.name]
    return layers


def _is_default(entry: Entry, key: str, value: Any) -> bool:
    """Whether an option has the value that it would have anyway, whatever the other options are."""
    if entry.kind is None or (option := entry.kind.cls.declared.get(key)) is None:
        return False
    try:
        value = shortest(key, option.kind.convert(value, entry.kind.rank or 1))
    except OptionError:  # an expression
        return False
    return bool(value == option.default or (value == 0 and option.default == "valid"))

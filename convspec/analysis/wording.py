"""Puts findings on a model that is code in its author's names and its framework's words.

A layer's path is convspec's own making there, as `add_1` is, and so are the names of its options.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from convspec.diagnostics import Diagnostic, Label
from convspec.graph import DECLARED_HERE, Graph, Origin
from convspec.layers.arithmetic import Arithmetic

_QUOTED = re.compile(r"`([^`]+)`")
_DECLARED = re.compile(r"`(?:in_features|in_channels)` is (.+), but (.+) (features|channels) come in")
_WORDS = {"--set NAME=VALUE": "--input", "--set": "--input", "upsample": "nn.Upsample", "keepdims": "keepdim"}
_KERAS_WORDS = {"upsample": "UpSampling2D", "keepdims": "keepdims"}


class Wording:
    """Call it on a finding. It changes nothing unless the graph came from code."""

    def __init__(self, graphs: Iterable[Graph]) -> None:
        """Of layers with one path in several graphs, the last counts."""
        self._origins: dict[str, Origin] = {}
        self._types: dict[str, str] = {}
        self._parameters: set[str] = set()
        """The paths of the operations that are named after their stored tensor."""
        self._names = dict(_WORDS)
        for graph in graphs:
            self._names |= _KERAS_WORDS if graph.dialect.name == "keras" else {}
            # A module that fails before it has added a layer leaves only its requirement.
            self._origins |= {
                each.layer: each.origin for each in graph.requirements if each.layer and each.origin.is_module
            }
            self._origins |= {block.path: block.origin for block in graph.blocks() if block.origin.name}
            self._origins |= {node.path: node.origin for node in graph.nodes if node.origin.name}
            self._types |= {node.path: node.type for node in graph.nodes if node.origin.name}
            self._parameters |= {
                node.path
                for node in graph.nodes
                if isinstance(node.layer, Arithmetic) and node.layer.option("op") not in node.path
            }
            self._names |= {y.name: node.origin.name for node in graph.nodes if node.origin.name for y in node.outputs}
        self._names |= {path: origin.name or path for path, origin in self._origins.items()}

    def text(self, text: str, more: Mapping[str, str] = {}) -> str:
        names = {**self._names, **more} if more else self._names
        return _QUOTED.sub(lambda match: f"`{names.get(match[1], match[1])}`", text) if self._origins else text

    def __call__(self, found: Diagnostic) -> Diagnostic:
        if not self._origins:
            return found
        origin = self._origins.get(found.layer or "", Origin())
        fixes = {fix.message: fix._replace(message=self.text(fix.message)) for fix in found.fixes}
        help = (
            "or " * (index > 0) + fixes[line].message if line in fixes else self.text(line, origin.spellings)
            for index, line in enumerate(found.help)
        )
        return found._replace(
            message=self._headline(found, origin),
            labels=tuple(label._replace(text=self.text(label.text)) for label in _distinct(found.labels)),
            notes=tuple(self.text(_as_taken(note, "it"), origin.spellings) for note in found.notes),
            help=tuple(help),
            fixes=tuple(fixes.values()),
        )

    def _headline(self, found: Diagnostic, origin: Origin) -> str:
        path, message = found.layer or "", found.message.removeprefix(f"layer `{found.layer}`: ")
        subject = f"`{self._names.get(path, path)}`"
        if found.rule == "model-error":  # it quotes the user's own code
            rest = message.removeprefix("`forward`")
            return message if not path else subject + rest if rest != message else f"in {subject}, {message}"
        if message == found.message:
            return self.text(message)
        if _DECLARED.match(message):
            return _as_taken(message, subject)
        if origin.kind and not origin.is_module and (owner := self._names.get(path.rpartition(".")[0])):
            subject += f" in `{owner}`"
        kind = origin.kind or ""
        message = self.text(message, {**origin.spellings, self._types.get(path, ""): kind})
        if path in self._parameters:
            message = message.replace("the stored tensor's shape", f"`{path}`, which is")
        if message.startswith((f"`{kind}` ", "cannot ")):
            headline = f"{subject} {message.removeprefix(f'`{kind}` ')}"
            return headline.replace("`reshape` cannot reshape", "cannot reshape")
        return f"{subject}: {message}"


def _as_taken(text: str, subject: str) -> str:
    """Says "takes 400 features", since the name of that parameter differs from one module to the next."""

    def taken(match: re.Match[str]) -> str:
        declared, actual, noun = match.groups()
        noun = noun.removesuffix("s") if declared == "1" else noun
        return f"{subject} takes {declared} {noun}, but {actual} {'comes' if actual == '1' else 'come'} in"

    return _DECLARED.sub(taken, text)


def _distinct(labels: Sequence[Label]) -> list[Label]:
    """A place that already has a remark need not be marked as the declaration too."""
    remarked = {label.span for label in labels if label.text != DECLARED_HERE}
    return [label for label in labels if label.text != DECLARED_HERE or label.span not in remarked]

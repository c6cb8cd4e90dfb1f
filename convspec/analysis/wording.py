"""Puts findings on a model that is code in its author's names and its framework's words.

A layer's path is convspec's own making there, as `add_1` is, and so are the names of its options.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from convspec.diagnostics import Diagnostic
from convspec.graph import Graph, Origin

_QUOTED = re.compile(r"`([^`]+)`")
_DECLARED = re.compile(r"`(?:in_features|in_channels)` is (.+), but (.+) (features|channels) come in")
_FLAGS = {"--set NAME=VALUE": "--input", "--set": "--input"}


class Wording:
    def __init__(self, graphs: Iterable[Graph]) -> None:
        """Of layers with one path in several graphs, the last counts."""
        self._origins: dict[str, Origin] = {}
        self._types: dict[str, str] = {}
        self._names = dict(_FLAGS)
        for graph in graphs:
            # A module that raises before it has called anything leaves only its requirement.
            self._origins |= {
                each.layer: each.origin
                for each in graph.requirements
                if each.layer and each.origin.name and each.need.rule == "model-error"
            }
            self._origins |= {block.path: block.origin for block in graph.blocks() if block.origin.name}
            self._origins |= {node.path: node.origin for node in graph.nodes if node.origin.name}
            self._types |= {node.path: node.type for node in graph.nodes if node.origin.name}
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
            labels=tuple(label._replace(text=self.text(label.text)) for label in found.labels),
            notes=tuple(self.text(note, origin.spellings) for note in found.notes),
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
        if match := _DECLARED.match(message):
            noun = match[3].removesuffix("s") if match[1] == "1" else match[3]
            verb = "comes" if match[2] == "1" else "come"
            return f"{subject} takes {match[1]} {noun}, but {match[2]} {verb} in{message[match.end() :]}"
        if origin.kind and not origin.is_module and (owner := self._names.get(path.rpartition(".")[0])):
            subject += f" in `{owner}`"
        kind = origin.kind or ""
        message = self.text(message, {**origin.spellings, self._types.get(path, ""): kind})
        if message.startswith((f"`{kind}` ", "cannot ")):
            return f"{subject} {message.removeprefix(f'`{kind}` ')}".replace(
                "`reshape` cannot reshape", "cannot reshape"
            )
        return f"{subject}: {message}"

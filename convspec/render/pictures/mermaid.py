"""A diagram as a Mermaid flowchart."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from convspec.render.pictures.canvas import AMBER, INK, RED, printable
from convspec.render.pictures.diagram import Box, Diagram, Frame, shared_depth

# Mermaid 11's defaults, past which it shows an error in place of the picture.
_MOST_EDGES = 500
_MOST_CHARACTERS = 50_000

# A label is read as Mermaid, Markdown and HTML in turn, so whatever one of them acts on becomes an entity.
_ACTIVE = re.compile(
    r"""
    [^\w ,./%+\-=()\[\]×·]
    | %(?=%)                       # a comment or a directive
    | (?<![^\W_])_ | _(?![^\W_])   # emphasis, which an underscore inside a word is not
    | (?<=\])[(\[]                 # a link
    | ^[ +\-=] | (?<=\d)[.)](?=\ |$)  # a list or a rule
    | (?<=direction)\              # even in quotes, `direction TB` swallows its whole line
    """,
    re.VERBOSE,
)
# Formulas, icons, line breaks and Mermaid's own markers act even as entities, so an invisible joiner splits them.
_ACTIVE_AS_ENTITIES = re.compile(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=\\)(?=n)|(?<=ﬂ)(?=°)|(?<=¶)(?=ß)")
_STYLES = {
    "failing": f"fill:{RED.fill.light},stroke:{RED.line.light},stroke-width:4px,color:{INK.light}",
    "cause": f"fill:{AMBER.fill.light},stroke:{AMBER.line.light},stroke-dasharray:6 3,color:{INK.light}",
}


def mermaid(diagram: Diagram) -> str:
    # A title is cleaned as HTML and then shown as text, so no escape gets a `<` through. Its full-width form does.
    title = json.dumps(_inert(diagram.title).replace("<", "\uff1c"), ensure_ascii=False)
    return "\n".join(["---", f"title: {title}", "---", "flowchart TD", *(f"  {line}" for line in _body(diagram)), ""])


def is_own_mermaid(text: str) -> bool:
    return bool(re.match(r'---\ntitle: ".*"\n---\nflowchart TD\n +(n0|subgraph g0_0)\W', text))


def too_large_to_render(text: str) -> bool:
    return len(text) > _MOST_CHARACTERS or len(re.findall(r"^  n\d+ -", text, re.MULTILINE)) > _MOST_EDGES


def _body(diagram: Diagram) -> Iterator[str]:
    frames: tuple[Frame, ...] = ()
    for index, box in enumerate(diagram.boxes):
        kept = shared_depth(frames, box.frames)
        yield from ("  " * depth + "end" for depth in reversed(range(kept, len(frames))))
        frames = box.frames
        for depth, frame in enumerate(frames[kept:], kept):
            yield "  " * depth + f"subgraph g{index}_{depth}[{_label(frame.name)}]"
        yield "  " * len(frames) + f"n{index}{_node(box)}"
    yield from ("  " * depth + "end" for depth in reversed(range(len(frames))))
    if diagram.errors:
        yield f"errors[{_label(*diagram.errors)}]:::failing"
    for source, target, tensors in diagram.edges:
        label = f"|{_label(*map(str, tensors))}|" if tensors else ""
        yield f"n{source} -->{label} n{target}"
    if diagram.errors or any(box.marks for box in diagram.boxes):
        yield from (f"classDef {name} {style}" for name, style in _STYLES.items())


def _node(box: Box) -> str:
    label = _label(box.name, *box.caption.split(" · "), *(mark.text for mark in box.marks))
    style = f":::{box.blame}" if box.blame else ""
    if box.family == "terminal":
        return f"([{label}]){style}"
    return f"[[{label}]]{style}" if box.folded else f"[{label}]{style}"


def _label(*lines: str) -> str:
    escaped = (_ACTIVE.sub(lambda match: f"#{ord(match[0])};", _inert(line)) for line in lines if line)
    return f'"{"<br>".join(escaped) or " "}"'


def _inert(text: str) -> str:
    return _ACTIVE_AS_ENTITIES.sub("\u2060", printable(text))

"""Prints docs/layers.md from the layers' own declarations: `make layer-reference`."""

import inspect

from convspec.diagnostics.words import quoted
from convspec.layers import Alias
from convspec.layers.options import (
    REQUIRED,
    Amounts,
    Choice,
    Flag,
    Integer,
    IntegerOr,
    LayerName,
    ListOf,
    OrNull,
    PerAxis,
)
from convspec.layers.registry import FAMILIES
from convspec.layers.spelling import option_text

HEAD = """# Layers

<!-- Generated from the classes in convspec/layers by `make layer-reference`. -->

`Nd` stands for `1d`, `2d` or `3d`. Types and options match in any letter case, and types with or without
underscores, so `MaxPool2d` is `max_pool2d`. An option that is *per axis* takes one value, or a list with one for
each spatial axis. *Amounts* are an integer, or a list with an integer or `[before, after]` for each spatial axis.
Axes count the batch as 0, and a negative one counts from the end.

[Frameworks](frameworks.md) has the defaults and refusals that differ, and [Plugins](plugins.md) shows how to add
a layer.
"""


def values(kind):
    match kind:
        case PerAxis():
            return f"{values(kind.item)}, per axis"
        case ListOf():
            return f"list, each {values(kind.item)}"
        case OrNull():
            return f"{values(kind.item)} or `_`"
        case IntegerOr():
            return kind.summary.removeprefix("an ")
        case Integer():
            return "integer" if kind.minimum is None else f"integer from {kind.minimum}"
        case Choice():
            return "an [activation](#activation)" if "relu" in kind.choices else quoted(kind.choices, "or")
        case Amounts():
            return ", ".join(["amounts", *(f"`{word}`" for word in kind.words)])
        case Flag() | LayerName():
            return kind.summary
    return kind.summary.removeprefix("a ")


def name_of(cls):
    return cls.name.format(n="N")


def spelling(alias):
    name, implies, renames, _, under, _ = Alias(alias) if isinstance(alias, str) else alias
    notes = [
        f"`{key}: {option_text(value)}`" + (f" under `{under}`" if under else "") for key, value in implies.items()
    ]
    notes += [f"`{written}` for `{meant}`" for written, meant in renames.items()]
    return f"`{name.format(n='N')}`" + (f" (with {', '.join(notes)})" if notes else "")


def section(cls):
    facts = [" ".join(inspect.cleandoc(cls.__doc__).split())]
    fewest, most = cls.arity
    if most != 1:
        facts.append(f"It takes {fewest}{'' if most == fewest else ' or more'} inputs.")
    if cls.one_of:
        facts.append(f"Give exactly one of {quoted(cls.one_of, 'or')}.")
    if aliases := vars(cls).get("aliases"):
        facts.append(f"Also called {', '.join(map(spelling, aliases))}.")
    if cls.only_as:
        settings = (f"{key}: {str(value).lower()}" for key, value in cls.only_as.items())
        facts.append(f"It accepts {quoted(list(settings))}, and no other value there.")
    yield from (f"### {name_of(cls)}", "", " ".join(facts), "")
    if cls.name == "activation":
        yield from (f"The names are {quoted(cls.declared['activation'].kind.choices)}.", "")
    if cls.declared:
        yield from ("| option | values | default | meaning |", "| --- | --- | --- | --- |")
        for key, option in sorted(cls.declared.items(), key=lambda item: item[1].default is not REQUIRED):
            default = option.default
            shown = "required" if default is REQUIRED else "" if default is None else f"`{option_text(default)}`"
            also = f" Also {quoted(option.aliases, 'or')}." if option.aliases else ""
            yield f"| `{key}` | {values(option.kind)} | {shown} | {option.doc}{also} |"
        yield ""


def reference():
    lines = [HEAD, "| kind | types |", "| --- | --- |"]
    for title, classes in FAMILIES.items():
        lines.append(f"| {title} | {', '.join(f'[`{name_of(cls)}`](#{name_of(cls).lower()})' for cls in classes)} |")
    lines.append("")
    for title, classes in FAMILIES.items():
        lines += [f"## {title}", "", *(line for cls in classes for line in section(cls))]
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference(), end="")

"""From a row's `args` to a module's arguments: converted, counted, checked and scaled."""

from __future__ import annotations

from typing import Any

from convspec.diagnostics.words import counted, shortened
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.toolkit.arguments import ACTIVATION, NO_DEFAULT, TIMES, Parameter, Signature
from convspec.readers.yolo.toolkit.call import Module, RowCall
from convspec.readers.yolo.toolkit.requirements import NoExtraArguments
from convspec.readers.yolo.values import Code

_LARGE_SCALES = ("l", "x")
_FOR_LARGE_A2C2F = [True, 1.2]


def bind(call: RowCall, module: Module) -> dict[str, Any]:
    """A value for every parameter, by name."""
    row, signature = call.row, module.signature
    values = [_converted(call, position, value) for position, value in enumerate(row.args)]
    if row.module == "A2C2f" and call.importer.scale.name in _LARGE_SCALES and not module.own_signature:
        _warn_of_appended_arguments(call, signature)
        values += _FOR_LARGE_A2C2F
    if not signature.takes(len(values)):
        _refuse_count(call, module, len(values))
    bound = {one.name: one.default for one in signature.parameters if one.default is not NO_DEFAULT}
    for parameter, value in zip(signature.parameters, values, strict=False):
        bound[parameter.name] = _checked(call, signature, parameter, value)
    return bound


def _converted(call: RowCall, position: int, value: Any) -> Any:
    """A string as the parser evaluates it."""
    if not isinstance(value, str):
        return value
    row, repository, names = call.row, call.importer.file.repository, call.importer.variables
    if value == "kpt_shape" and names.get(value, ()) is None:
        form = "it is `[points, values per point]`, as in `kpt_shape: [17, 3]`"
        call.refuse("schema", "the file needs the top-level key `kpt_shape`", f"args#{position}", form)
    if repository.is_package and len(value) == 1:  # the variables of the parser's loop
        names = {"i": row.number, "j": position, "f": row.source, "n": call.importer.scale.repeats(row.repeats)}
    try:
        return repository.read(value, names)
    except SyntaxError:
        message = f"`{shortened(value)}` is read as Python, and is not valid there"
        help = "YAML splits `(1, 3)` at the comma: write `[1, 3]`" if value.count("(") != value.count(")") else None
        call.refuse("schema", message, f"args#{position}", help)


def _warn_of_appended_arguments(call: RowCall, signature: Signature) -> None:
    count = len(call.row.args)
    if count != 3 and len(landed := signature.parameters[count : count + 2]) == 2:
        message = f"scales l and x append `True, 1.2`, which land on `{landed[0].name}` and `{landed[1].name}`"
        help = "write exactly `[c2, a2, area]`, so that they land on `residual` and `mlp_ratio`"
        call.warn("misread-argument", message, "args", help)


def _refuse_count(call: RowCall, module: Module, count: int) -> None:
    signature, row, repository = module.signature, call.row, call.importer.file.repository
    fewest, most = signature.fewest, len(signature.parameters)
    wanted = counted(fewest if count < fewest else most, "argument")
    if fewest != most or signature.takes_more:
        wanted = f"at {'least' if count < fewest else 'most'} {wanted}"
    help = None
    if repository.is_package and "anchors" in row.args:
        help = "only YOLOv5 and YOLOv7 have anchors; a file for them has the top-level key `anchors`"
    message = f"in {repository.title} it takes {wanted}, `{signature}`, but gets {count}"
    option = f"args#{most}" if len(row.args) > most else "args"
    call.refuse("schema", message, option, help, NoExtraArguments() if count > most else None)


def _checked(call: RowCall, signature: Signature, parameter: Parameter, value: Any) -> Any:
    name, kind, _ = parameter
    call.require_type(name, value, kind, _advice(call.importer.file, value) if isinstance(value, str) else None)
    if kind is ACTIVATION and isinstance(value, str) and not isinstance(value, Code):
        message = f"`{shortened(value)}` stays a string, which means no activation at all"
        call.warn("misread-argument", message, name, "the top-level key `activation` sets it for every row")
    if kind is TIMES and isinstance(value, bool):
        message = f"`{value}` lands on `{name}`, which is no flag, and so means {counted(int(value), 'step')}"
        call.warn("misread-argument", message, name, f"its arguments are `{signature}`")
    if not kind.scaled:
        return value
    if name == "c2" and value == call.importer.variables.get("no"):  # the older parsers take it for a head's outputs
        return int(value)
    return call.positive_channels(call.importer.scale.channels(value))


def _advice(file: ModelFile, text: str) -> str | None:
    if text.lower() in ("none", "nil"):
        return "write `None`, with a capital"
    if text in file.keys:
        return "of the top-level keys, only `nc` and a few others can be named in `args`; write the value"
    if file.repository.is_package and any(sign in text for sign in "+-*/"):
        return "there is no arithmetic in `args`; write the result"
    return None

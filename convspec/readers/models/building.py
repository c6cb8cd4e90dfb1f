"""Builds a model by running the user's code, and reads it as a network. This belongs in the worker's process."""

from __future__ import annotations

import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from convspec.diagnostics import ConvspecError, NetworkError, UsageError, fault
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import did_you_mean, quoted
from convspec.graph.network import Network
from convspec.readers.models import declarations
from convspec.readers.models.declarations import Declaration
from convspec.readers.models.finding import PythonModel
from convspec.readers.python import standins
from convspec.readers.python.importing import Importer
from convspec.readers.python.raised import users_code
from convspec.readers.python.target import CodeOptions
from convspec.readers.pytorch import inputs, require_torch


class Incomplete(UsageError):
    """The user has to say more before this can be checked. The message is a clause, with the way to say it."""


class NotAModel(UsageError):
    """What was built is something else."""


class BuiltModel(NamedTuple):
    network: Network
    title: str
    assumed: tuple[str, ...]
    """What nobody said of its input, each as a phrase."""


def built(
    model: PythonModel, source: Source | None, options: CodeOptions, importer: Importer, stack: ExitStack
) -> BuiltModel:
    """`stack` is to stay open while the network is in use, since `forward` too runs the user's code."""
    declared = _asked(declarations.read(model.comment, source) if model.comment and source else Declaration(), model)
    given = tuple(inputs.shapes_of(list(map(inputs.parsed, options.inputs)))) if options.inputs else ()
    expects = tuple(map(inputs.parsed, options.expects))
    claims = {name: claim for text in options.claims for name, claim in declarations.claims_in(text).items()}
    if given:  # what is declared of another input does not hold for this one
        declared = declared._replace(inputs=given, claims={}, expects=())
    declared = declared._replace(training=declared.training or options.training, expects=expects or declared.expects)
    if importlib.util.find_spec("keras") is None:
        require_torch()
    make = _prepared(model, declared, importer, stack, uses_torch=model.target.framework(source) == "torch")

    def rebuild(texts: Mapping[Path, str]) -> Any:
        """The model again, from edited texts."""
        with importer.afresh(texts):
            return make()

    try:
        made = make()
    except NetworkError as error:
        if not _keras_package(made := error):  # Keras checks shapes while a model is built
            raise
    if importer.execution.has_drawn:
        importer.execution.assume("that the random numbers drawn to build it change no shape")
    title = f"{model.target.call} ({declared.name})" if declared.name else model.title
    if model.is_variable and not isinstance(made, NetworkError):
        title = f"{title} ({type(made).__name__})"
    if keras := _keras_package(made):
        network, assumed = _keras_network(keras, partial(rebuild, {}), made, model, declared)
    else:
        network, assumed = _torch_network(made, model, declared)
    if claims:
        network = network.changed(claims={**declared.claims, **inputs.claims_of(claims, network.names())})
    network = network.changed(path=model.target.place, source=source, rebuild=rebuild)
    return BuiltModel(network, title, assumed)


def _prepared(
    model: PythonModel, declared: Declaration, importer: Importer, stack: ExitStack, *, uses_torch: bool
) -> Callable[[], Any]:
    """Puts the stand-ins in place, and gives what builds the model."""
    stack.enter_context(importer.installed())
    make = partial(_made, model, declared, importer, uses_torch=uses_torch)
    if importer.whole:
        return make
    standins.for_command_line(stack, importer.execution)
    standins.for_writing(stack, [Path.cwd(), Path(model.target.place).absolute().parent], importer.execution)
    if not (uses_torch and importlib.util.find_spec("torch")):
        return make
    from convspec.readers.pytorch.standins import install

    mode = install(stack, importer.execution)

    def sparingly() -> Any:
        made = mode.built_lightly(make, importer.forget)
        if mode.has_no_checkpoint:
            importer.execution.assumed["that a checkpoint, which was not read, changes no shape"] = None
        return made

    return sparingly


def _asked(declared: Declaration, model: PythonModel) -> Declaration:
    """The target's own arguments take the place of those that are declared."""
    target = model.target
    if target.args is None:
        return declared
    spans = {key: span for key, span in declared.spans.items() if key != "args"}
    return declared._replace(args=target.args, kwargs=target.kwargs, spans=spans)


def _made(model: PythonModel, declared: Declaration, importer: Importer, *, uses_torch: bool) -> Any:
    """The model that the target's name is, or that calling it gives."""
    target, directory = model.target, Path.cwd()
    with ExitStack() as stack:
        stack.callback(os.chdir, directory)
        if uses_torch and importlib.util.find_spec("torch"):
            from convspec.readers.pytorch import constructors

            stack.enter_context(constructors.recording())
        with users_code(f"importing {target.place}", importer.execution, directory):
            found: Any = importer.load(target)
            for part in target.name.split("."):
                if not hasattr(found, part):
                    raise UsageError(f"{target.place} has no `{target.name}`{did_you_mean(part, dir(found))}")
                found = getattr(found, part)
        if _is_torch(found) or _is_keras(found) or not callable(found) or model.is_variable:
            if declared.args or declared.kwargs:
                raise _mistake(f"`{target.name}` is built already, so it takes no arguments", declared)
            return found
        if model.is_guess and inspect.isclass(found) and not (_is_torch(found, of=True) or _is_keras(found, of=True)):
            raise NotAModel
        _check_arguments(found, model, declared)
        call = target.call if target.args or target.kwargs else f"{target.name}()"
        with users_code(f"`{call}`", importer.execution, directory):
            return found(*declared.args, **declared.kwargs)


def _check_arguments(function: Any, model: PythonModel, declared: Declaration) -> None:
    name = model.target.name
    try:
        signature = inspect.signature(function)
        bound = signature.bind_partial(*declared.args, **declared.kwargs)
    except ValueError:  # it has no signature
        return
    except TypeError as error:
        unknown = next((key for key in declared.kwargs if key not in signature.parameters), "")
        raise _mistake(
            f"cannot call `{name}`: {error}{did_you_mean(unknown, signature.parameters)}", declared
        ) from None
    missing = [
        key
        for key, each in signature.parameters.items()
        if key not in bound.arguments
        and each.default is each.empty
        and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if missing and model.comment and model.target.args is None:
        hint = f"add it to the declaration, as in `args: {{{missing[0]}: ...}}`"
        span = declared.spans.get("args", model.comment.span)
        raise fault("schema", f"`{name}` needs a value for {quoted(missing)}", span, hint)
    if missing:
        call = f"{model.target.place}:{name}({', '.join(f'{key}=...' for key in missing)})"
        raise Incomplete(f"`{name}` is missing a required argument: name it as '{call}', or declare its `args`")


def _mistake(message: str, declared: Declaration) -> ConvspecError:
    """An error in the model's arguments: at their line, if a declaration gives them."""
    return fault("schema", message, declared.spans["args"]) if "args" in declared.spans else UsageError(message)


# The frameworks


def _is_torch(value: Any, *, of: bool = False) -> bool:
    """Whether it is a module, or with `of` a class of them."""
    return "torch" in sys.modules and (issubclass if of else isinstance)(value, sys.modules["torch"].nn.Module)


def _is_keras(value: Any, *, of: bool = False) -> bool:
    packages = filter(None, map(sys.modules.get, ("keras", "tf_keras")))
    return (issubclass if of else isinstance)(value, tuple(keras.Model for keras in packages))


def _keras_package(made: Any) -> Any:
    """That of a model, or of the code that raised an exception. None if it is not Keras's."""
    if sys.modules.keys().isdisjoint(("keras", "tf_keras")):
        return None
    from convspec.readers.keras.building import package_of

    return package_of(made)


def _keras_network(
    keras: Any, make: Callable[[], Any], made: Any, model: PythonModel, declared: Declaration
) -> tuple[Network, tuple[str, ...]]:
    from convspec.readers.keras.building import NoInput, read_built

    try:
        network = read_built(keras, make, made, declared.inputs)
    except NoInput:
        how = "give it with `--input`, such as `--input NxHxWx3`, or declare it"
        raise Incomplete(f"`{model.target.name}` does not say what its input is: {how}") from None
    return network.expecting(declared.expects).changed(claims=declared.claims), ()


def _torch_network(made: Any, model: PythonModel, declared: Declaration) -> tuple[Network, tuple[str, ...]]:
    if not _is_torch(made):
        raise NotAModel(f"a `torch.nn.Module` is needed, not an object of type `{type(made).__name__}`")
    from convspec.readers.pytorch.guessing import guessed
    from convspec.readers.pytorch.network import TorchNetwork

    def reading(given: Sequence[inputs.GivenShape]) -> TorchNetwork:
        return TorchNetwork(made, given, training=declared.training, keywords=declared.forward)

    if declared.inputs:
        try:
            return reading(declared.inputs).changed(claims=declared.claims).expecting(declared.expects), ()
        except UsageError as error:
            raise fault("schema", str(error), span) if (span := declared.inputs[0].span) else error from None
    if (found := guessed(made, reading, declared.forward)) is None:
        how = "give it with `--input`, such as `--input Nx3xHxW`, once for each input, or declare it"
        raise Incomplete(f"the input of `{model.target.name}` cannot be worked out: {how}")
    network, words = found
    if name := next((each for each in declared.claims if each not in network.names()), None):
        message = f"there is no size `{name}` in {words}, which convspec assumed"
        raise fault("unknown-name", message, declared.claims[name].span, "add `input` to the declaration")
    return network.changed(claims=declared.claims).expecting(declared.expects), (words,)

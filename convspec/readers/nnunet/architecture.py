"""A configuration's network, from the current layout (`architecture`) or the one before nnU-Net 2.3."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from convspec import limits
from convspec.diagnostics import fault
from convspec.diagnostics.words import closest, counted, quoted, shortened
from convspec.readers.importing.layer_spec import LayerSpec
from convspec.readers.nnunet.plans import JsonEntry, Section

PLAIN, RESIDUAL = "PlainConvUNet", "ResidualEncoderUNet"

_T = TypeVar("_T")
_PACKAGE = "dynamic_network_architectures."
_DEPTHS = {PLAIN: "n_conv_per_stage", RESIDUAL: "n_blocks_per_stage"}
_CLASSES = ("conv_op", "norm_op", "dropout_op", "nonlin", "block")
_SHARED = """n_stages features_per_stage conv_op kernel_sizes strides n_conv_per_stage_decoder conv_bias norm_op
norm_op_kwargs dropout_op dropout_op_kwargs nonlin nonlin_kwargs deep_supervision"""
ARGUMENTS = {
    PLAIN: f"{_SHARED} n_conv_per_stage nonlin_first".split(),
    RESIDUAL: f"{_SHARED} n_blocks_per_stage block bottleneck_channels stem_channels".split(),
}

_IN_TORCH = re.compile(r"torch\.nn\.(?:modules\.\w+\.)?(\w+?)(?:([123])d)?")
_NORM = "eps momentum affine track_running_stats bias device dtype"
# For each class of `torch.nn`: its layer, and the keywords that it takes.
_OPERATIONS = {
    "norm_op": {"InstanceNorm": ("instance_norm", _NORM), "BatchNorm": ("batch_norm", _NORM)},
    "dropout_op": {"Dropout": ("dropout", "p inplace")},
    "nonlin": {
        "LeakyReLU": ("leaky_relu", "negative_slope inplace"),
        "ReLU": ("relu", "inplace"),
        "ReLU6": ("relu6", "inplace"),
        "ELU": ("elu", "alpha inplace"),
        "SELU": ("selu", "inplace"),
        "SiLU": ("silu", "inplace"),
        "Mish": ("mish", "inplace"),
        "GELU": ("gelu", "approximate"),
        "PReLU": ("prelu", "num_parameters init device dtype"),
    },
}
_OPTIONS = ("eps", "affine", "bias", "negative_slope", "alpha", "approximate", "num_parameters")
"""The keywords that bear on a layer's weights or values."""


class NoRule(Exception):
    """The configuration names a class that convspec does not know."""

    def __init__(self, entry: JsonEntry) -> None:
        self.entry = entry


class Stage(NamedTuple):
    features: int
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    depth: int
    """Its convolutions, or its residual blocks."""
    bottleneck: int | None = None


class UNet(NamedTuple):
    stages: tuple[Stage, ...]
    decoder_depths: list[int]
    """From the coarsest stage up."""
    stem: int | None
    """The channels of the convolution that a residual encoder starts with. None for a plain one."""
    bias: bool
    operations: Mapping[str, LayerSpec]
    """What follows a convolution, in order, under the names `dropout`, `norm` and `nonlin`."""
    strides: JsonEntry
    kernels: JsonEntry

    @property
    def depth(self) -> int:
        return sum(stage.depth for stage in self.stages) + sum(self.decoder_depths)


def class_name(configuration: Section) -> JsonEntry:
    if "architecture" not in configuration.entries and "UNet_class_name" in configuration.entries:
        return configuration.entries["UNet_class_name"]
    return section(configuration, "architecture").required("network_class_name")


def section(outer: Section, name: str) -> Section:
    entry, help = outer.required(name), outer.help
    if "inherits_from" in outer.entries:
        help = ("`architecture` replaces the inherited one as a whole, so copy all of it",)
    return Section(entry, entry.entries(), help)


def read_unet(configuration: Section, rank: int) -> UNet:
    """A configuration's U-Net. Raises `NoRule`, or `NetworkError` where nnU-Net could not build it."""
    named = class_name(configuration)
    module, _, kind = named.text().rpartition(".")
    # nnU-Net looks all over the package for a class that is not where the file says.
    if kind not in ARGUMENTS or (module and not named.value.startswith(_PACKAGE)):
        raise NoRule(named)
    return (_from_older_layout if named.name == "UNet_class_name" else _from_current_layout)(configuration, kind, rank)


def _from_older_layout(configuration: Section, kind: str, rank: int) -> UNet:
    get = configuration.required
    depths = get("n_conv_per_stage_encoder")
    count = len(depths.checked(lambda value: isinstance(value, list) and len(value) > 1, "a list for 2 stages or more"))
    per_stage = _PerStage(count, rank, depths)
    first, most = get("UNet_base_num_features").count(), get("unet_max_num_features").count()
    features = [min(first * 2**stage, most) for stage in range(count)]
    kernels, strides = get("conv_kernel_sizes"), get("pool_op_kernel_sizes")
    stages = tuple(
        map(Stage, features, per_stage.windows(kernels), per_stage.windows(strides), per_stage.counts(depths))
    )
    operations = {"norm": LayerSpec("instance_norm", {"affine": True}), "nonlin": LayerSpec("leaky_relu")}
    decoder = per_stage.counts(get("n_conv_per_stage_decoder"), fewer=1)
    return UNet(stages, decoder, features[0] if kind == RESIDUAL else None, True, operations, strides, kernels)


def _from_current_layout(configuration: Section, kind: str, rank: int) -> UNet:
    architecture = section(configuration, "architecture")
    arguments = section(architecture, "arch_kwargs")
    get = arguments.required
    _check_keywords(arguments.entries, kind, ARGUMENTS[kind])
    _check_imports(architecture, arguments)
    _torch_class(get("conv_op"), ["Conv"], rank)
    per_stage = _PerStage(get("n_stages").count(2), rank, get("n_stages"))
    features, kernels, strides = per_stage.counts(get("features_per_stage")), get("kernel_sizes"), get("strides")
    columns = features, per_stage.windows(kernels), per_stage.windows(strides), per_stage.counts(get(_DEPTHS[kind]))
    stages = tuple(map(Stage, *columns))
    if block := arguments.optional("block"):
        if block.value == f"{_PACKAGE}building_blocks.residual.BottleneckD":
            stages = tuple(map(Stage, *columns, per_stage.counts(get("bottleneck_channels"))))
        elif block.value != f"{_PACKAGE}building_blocks.residual.BasicBlockD":
            raise NoRule(block)
    decoder = per_stage.counts(get("n_conv_per_stage_decoder"), fewer=1)
    stem = entry.count() if (entry := arguments.optional("stem_channels")) else features[0]
    bias, nonlin_first = (
        bool(entry and entry.value) for entry in map(arguments.optional, ("conv_bias", "nonlin_first"))
    )
    order = ("dropout_op", "nonlin", "norm_op") if nonlin_first else ("dropout_op", "norm_op", "nonlin")
    operations = {key.removesuffix("_op"): _operation(arguments, key, rank) for key in order if arguments.optional(key)}
    return UNet(stages, decoder, stem if kind == RESIDUAL else None, bias, operations, strides, kernels)


def _check_keywords(given: Mapping[str, JsonEntry], callee: str, taken: list[str]) -> None:
    for name, entry in given.items():
        if name not in taken:
            meant = _DEPTHS.get(callee) if name in _DEPTHS.values() else closest(name, taken)
            help = f"write `{meant}`" if meant and meant not in given else "take it out"
            raise fault("schema", f"`{callee}` takes no argument `{shortened(name)}`", entry.key, help)


def imported(architecture: Section) -> list[str]:
    """The arguments whose values nnU-Net looks up as classes."""
    entry = architecture.required("_kw_requires_import")
    entry.checked(lambda value: isinstance(value, list), "a list of names")
    return [item.text() for item in entry.items()]


def _check_imports(architecture: Section, arguments: Section) -> None:
    names = imported(architecture)
    for name in names:
        if arguments.required(name).value is not None and name not in _CLASSES:
            raise architecture.entries["_kw_requires_import"].fault(f"lists `{shortened(name)}`, which is no class")
    for entry in filter(None, map(arguments.optional, _CLASSES)):
        if entry.name not in names:
            raise entry.fault("stays a string, which cannot be called", "list it in `_kw_requires_import`")


def _torch_class(entry: JsonEntry, known: list[str], rank: int) -> str:
    """The name without its `2d` or `3d`, which must suit the patch."""
    found = _IN_TORCH.fullmatch(entry.text())
    if not found or found[1] not in known or (not found[2] and found[1] in ("Conv", *_OPERATIONS["norm_op"])):
        raise NoRule(entry)
    if found[2] and int(found[2]) != rank and found[1] != "Dropout":
        problem = f"is for {counted(int(found[2]), 'axis', 'axes')}, but `patch_size` has {rank}"
        raise entry.fault(problem, f"the one for that is `{entry.value[:-2]}{rank}d`")
    return found[1]


def _operation(arguments: Section, key: str, rank: int) -> LayerSpec:
    name = _torch_class(arguments.entries[key], [*_OPERATIONS[key]], rank)
    layer, keywords = _OPERATIONS[key][name]
    # Only a dropout's keywords may not be null.
    entry = (arguments.required if key == "dropout_op" else arguments.optional)(f"{key}_kwargs")
    given = entry.entries() if entry else {}
    _check_keywords(given, name, keywords.split())
    return LayerSpec(layer, {option: _option(given[option]) for option in _OPTIONS if option in given})


def _option(entry: JsonEntry) -> Any:
    if entry.name in ("affine", "bias"):
        return bool(entry.value)
    if entry.name == "approximate":
        return entry.checked(lambda value: value in ("none", "tanh"), quoted(('"none"', '"tanh"'), "or"))
    if entry.name == "num_parameters":
        return entry.count()
    return entry.checked(lambda value: isinstance(value, int | float) and abs(value) < limits.INTEGER, "a number")


class _PerStage:
    """Reads the arguments that have an entry for each stage, or one number for all."""

    def __init__(self, stages: int, rank: int, counted_by: JsonEntry) -> None:
        if stages > limits.PLANS_STAGES:
            message = f"the network has more than the limit of {limits.PLANS_STAGES} stages"
            raise fault("limit-exceeded", message, counted_by.span)
        self._stages, self._rank, self._counted_by = stages, rank, counted_by

    def counts(self, entry: JsonEntry, fewer: int = 0) -> list[int]:
        return self._each(entry, JsonEntry.count, fewer)

    def windows(self, entry: JsonEntry) -> list[tuple[int, ...]]:
        return self._each(entry, self._window, 0)

    def _each(self, entry: JsonEntry, read: Callable[[JsonEntry], _T], fewer: int) -> list[_T]:
        wanted = self._stages - fewer
        if not isinstance(entry.value, list):
            return [read(entry)] * wanted
        if len(entry.value) != wanted:
            have, stages = counted(len(entry.value), "entry", "entries"), f"the {self._stages} stages"
            problem = f"has {have}, but {stages} of `{self._counted_by.name}` need {wanted}"
            raise entry.fault(problem, "give one for each stage" + (" but the last" if fewer else ""))
        return list(map(read, entry.items()))

    def _window(self, entry: JsonEntry) -> tuple[int, ...]:
        if not isinstance(entry.value, list):
            return (entry.count(),) * self._rank
        if len(entry.value) != self._rank:
            raise entry.fault(f"is for {counted(len(entry.value), 'axis', 'axes')}, but `patch_size` has {self._rank}")
        return tuple(item.count() for item in entry.items())

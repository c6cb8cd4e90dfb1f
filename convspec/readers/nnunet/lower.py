"""Lowers a U-Net. Layers have the paths of the real network's modules, and so of its checkpoints' weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from convspec.dims import Size, all_of, equal, product, unequal
from convspec.graph import Origin, Tensor
from convspec.graph.builder import Builder
from convspec.layers.needs import Need
from convspec.readers.nnunet.architecture import Stage, UNet

_ALL = ("dropout", "norm", "nonlin")


class UNetLowering:
    """Adds a U-Net's layers to a graph. A kernel or a stride of one number is for every axis."""

    def __init__(self, unet: UNet, builder: Builder, origin: Origin, rank: int) -> None:
        self._unet, self._builder, self._origin, self._rank = unet, builder, origin, rank

    def run(self, x: Tensor, classes: Size) -> None:
        """Add the network, with the outputs of deep supervision, as in training: the finest first."""
        unet, skips, heads = self._unet, [], []
        if unet.stem is not None:
            stem = Stage(unet.stem, unet.stages[0].kernel, (1,), 1)
            x = self._block("encoder.stem", "StackedConvBlocks", self._convolutions, x, stem)
        for index, stage in enumerate(unet.stages):
            path = f"encoder.stages.{index}"
            if unet.stem is None:
                x = self._block(path, "StackedConvBlocks", self._convolutions, x, stage, inner=".0")
            else:
                x = self._block(path, "StackedResidualBlocks", self._residual_blocks, x, stage)
            skips.append(x)
        for index, depth in enumerate(unet.decoder_depths):
            stride, stage = unet.stages[-1 - index].stride, unet.stages[-2 - index]._replace(stride=(1,), depth=depth)
            options = {"filters": stage.features, "kernel": stride, "stride": stride, "bias": unet.bias}
            x = self._add(f"conv_transpose{self._rank}d", f"decoder.transpconvs.{index}", x, **options)
            x = self._add("concat", f"decoder.cat.{index}", x, skips[-2 - index])
            x = self._block(f"decoder.stages.{index}", "StackedConvBlocks", self._convolutions, x, stage)
            heads.append(self._add(f"conv{self._rank}d", f"decoder.seg_layers.{index}", x, filters=classes, kernel=1))
        for index, head in enumerate(reversed(heads)):
            self._builder.output(f"output_{index}" if index else "output", head)

    def _add(self, kind: str, path: str, *inputs: Tensor, **options: Any) -> Tensor:
        lists = {key: [*value] for key, value in options.items() if isinstance(value, tuple)}
        spelt = {key: value if len(value) > 1 else value[0] for key, value in lists.items()}
        return self._builder.add(kind, inputs, options | spelt, path, self._origin)[0]

    def _block(
        self,
        path: str,
        kind: str,
        fill: Callable[[str, Tensor, Stage], Tensor],
        x: Tensor,
        stage: Stage,
        inner: str = "",
    ) -> Tensor:
        with self._builder.block(path, kind, [x], self._origin) as block:
            block.outputs = (fill(path + inner, x, stage),)
        return block.outputs[0]

    def _convolution(
        self, path: str, x: Tensor, stage: Stage, followed_by: Sequence[str] = _ALL, *, bias: bool = True
    ) -> Tensor:
        padding = tuple((length - 1) // 2 for length in stage.kernel)
        window = {"kernel": stage.kernel, "stride": stage.stride, "padding": padding}
        options = {"filters": stage.features, "bias": bias and self._unet.bias, **window}
        x = self._add(f"conv{self._rank}d", f"{path}.conv", x, **options)
        for name, operation in self._unet.operations.items():
            if name in followed_by:
                if operation.type == "batch_norm" and x.shape:
                    several = unequal(product((x.shape[0], *x.shape[2:])), 1)
                    need = Need(several, "input-too-small", "a batch norm cannot train on one value", {})
                    self._builder.require(need, f"{path}.{name}", self._origin, [x])
                x = self._add(operation.type, f"{path}.{name}", x, **operation.options)
        return x

    def _convolutions(self, path: str, x: Tensor, stage: Stage) -> Tensor:
        for index in range(stage.depth):
            x = self._convolution(f"{path}.convs.{index}", x, stage._replace(stride=(1,)) if index else stage)
        return x

    def _residual_blocks(self, path: str, x: Tensor, stage: Stage) -> Tensor:
        for index in range(stage.depth):
            x = self._residual(f"{path}.blocks.{index}", x, stage._replace(stride=(1,)) if index else stage)
        return x

    def _residual(self, path: str, x: Tensor, stage: Stage) -> Tensor:
        skip, pointwise, pools = x, stage._replace(kernel=(1,), stride=(1,)), max(stage.stride) > 1
        if pools:
            skip = self._add(f"avg_pool{self._rank}d", f"{path}.skip.0", x, kernel=stage.stride, stride=stage.stride)
        if x.shape and x.shape[1] != stage.features:
            skip = self._convolution(f"{path}.skip.{int(pools)}", skip, pointwise, ["norm"], bias=False)
        if stage.bottleneck is None:
            y = self._convolution(f"{path}.conv1", x, stage)
            y = self._convolution(f"{path}.conv2", y, stage._replace(stride=(1,)), ["norm"])
        else:
            y = self._convolution(f"{path}.conv1", x, pointwise._replace(features=stage.bottleneck), _ALL[1:])
            y = self._convolution(f"{path}.conv2", y, stage._replace(features=stage.bottleneck))
            y = self._convolution(f"{path}.conv3", y, pointwise, ["norm"])
        total = self._add("add", f"{path}.add", y, skip)
        if total.shape and y.shape and min(length % 2 for length in stage.kernel) == 0:  # only then can `y` be smaller
            fits = all_of(map(equal, total.shape, y.shape))
            need = Need(fits, "shape-mismatch", "the shortcut is added in place to a smaller map", {})
            self._builder.require(need, f"{path}.add", self._origin, [y, skip])
        if nonlin := self._unet.operations.get("nonlin"):
            return self._add(nonlin.type, f"{path}.nonlin{3 if stage.bottleneck else 2}", total, **nonlin.options)
        return total

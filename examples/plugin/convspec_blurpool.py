"""An example plugin. One class is the whole layer."""

from convspec.dims import at_least, ceil_div
from convspec.layers import Layer, Refused, Window, np, option
from convspec.layers.options import Integer


class BlurPool(Layer):
    """Blurs with a fixed binomial filter before it subsamples, so that a small shift changes little."""

    name = "blur_pool2d"
    spatial = True
    kernel = option(Integer(minimum=2), "The size of the filter.", default=3, aliases="filt_size")
    stride = option(Integer(), "The step between outputs.", default=2)

    def shape(self, need, x):
        need(len(x) == 4, "shape-mismatch", "`blur_pool2d` takes images, but gets {x}", x=x)
        least = self.kernel // 2 + 1
        for index, size in enumerate(self.space(x)):
            message = "reflecting the border needs a {name} of at least {least}, but it is {size}"
            self.needs_room(need, x, index, at_least(size, least), message, least=least)
        return self.shaped(x[0], self.channels(x), [ceil_div(size, self.stride) for size in self.space(x)])

    def forward(self, weights, x):
        if x.ndim != 4 or min(self.space(x.shape)) <= max(self.border):
            raise Refused("there is no image, or too little of it to reflect")
        x = np.pad(self.to_channels_first(x), [(0, 0), (0, 0), self.border, self.border], "reflect")
        for _ in range(self.kernel - 1):  # a binomial filter is the mean of 2 by 2 pixels, repeated
            x = (x[..., :-1, :-1] + x[..., :-1, 1:] + x[..., 1:, :-1] + x[..., 1:, 1:]) / 4
        return self.to_layout(x[..., :: self.stride, :: self.stride])

    @property
    def border(self):
        return (self.kernel - 1) // 2, self.kernel // 2

    # The rest is optional: for receptive fields and the lint rules, and for `convspec convert`.

    def windows(self, x):
        return tuple(
            Window(n, ceil_div(n, self.stride), self.kernel, self.stride, 1, *self.border) for n in self.space(x)
        )

    def write_pytorch(self, step):
        return self.write_with(step, "F.avg_pool2d")

    def write_keras(self, step):
        return self.write_with(step, "ops.average_pool")

    def write_with(self, step, average):
        x = step.native(step.input)
        x = step.padded(x, [self.border] * 2, x.shape, "reflect")
        for stride in [*[1] * (self.kernel - 2), self.stride]:
            x = step.emit(f"{average}({x.code}, 2, {stride})", x)
        return x

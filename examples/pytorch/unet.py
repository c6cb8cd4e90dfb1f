"""A U-Net that pads on the way up, so that it takes any size. Take the padding out, and its claim is refuted."""

import torch
import torch.nn.functional as F
from torch import nn


def double_conv(a, b):
    return nn.Sequential(
        nn.Conv2d(a, b, 3, padding=1, bias=False),
        nn.BatchNorm2d(b),
        nn.ReLU(),
        nn.Conv2d(b, b, 3, padding=1, bias=False),
        nn.BatchNorm2d(b),
        nn.ReLU(),
    )


class Up(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.grow = nn.ConvTranspose2d(2 * channels, channels, 2, stride=2)
        self.conv = double_conv(2 * channels, channels)

    def forward(self, x, skip):
        x = self.grow(x)
        x = F.pad(x, [0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]])
        return self.conv(torch.cat([skip, x], dim=1))


# convspec:
#   args: {in_channels: 3, classes: 2}
#   input: [N, 3, H, W]
#   sizes: {H: {min: 16}, W: {min: 16}}
#   expect: [N, 2, H, W]
class UNet(nn.Module):
    def __init__(self, in_channels, classes, width=16):
        super().__init__()
        widths = [width * 2**level for level in range(4)]
        self.stem = double_conv(in_channels, width)
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), double_conv(c, 2 * c)) for c in widths)
        self.up = nn.ModuleList(Up(c) for c in reversed(widths))
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, x):
        x, skips = self.stem(x), []
        for stage in self.down:
            skips.append(x)
            x = stage(x)
        for stage in self.up:
            x = stage(x, skips.pop())
        return self.head(x)

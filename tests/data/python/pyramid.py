import torch
import torch.nn.functional as F
from torch import nn


# convspec:
#   input: [1, 3, 64, 64]
#   expect: [1, 3, 64, 64]
class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 7, 2, 3)
        self.rates = nn.ModuleList(nn.Conv2d(16, 8, 3, padding=rate, dilation=rate) for rate in (1, 2, 5))
        self.down = nn.Conv2d(24, 32, 3, 2, 1)
        self.depthwise = nn.Conv2d(32, 32, 3, padding=1, groups=32)
        self.lateral = nn.Conv2d(24, 32, 1)
        self.tail = nn.Sequential(nn.Conv2d(32, 3 * 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, x):
        x = self.stem(x)
        x = torch.cat([rate(x) for rate in self.rates], 1)
        top = F.interpolate(self.depthwise(self.down(x)), scale_factor=2)
        return self.tail(self.lateral(x) + top)

from torch import nn


# convspec:
#   input: [2, 100, 1, 1]
#   expect: [2, 3, 32, 32]
class Generator(nn.Sequential):
    def __init__(self, width=8):
        super().__init__(
            nn.ConvTranspose2d(100, width * 4, 4, 1, 0, bias=False),
            nn.BatchNorm2d(width * 4),
            nn.ReLU(),
            nn.ConvTranspose2d(width * 4, width * 2, 4, 2, 1, bias=False),
            nn.BatchNorm2d(width * 2),
            nn.ReLU(),
            nn.ConvTranspose2d(width * 2, width, 4, 2, 1, bias=False),
            nn.ReLU(),
            nn.ConvTranspose2d(width, 3, 4, 2, 1, bias=False),
        )

import torch
from torch import nn


def stage(inputs, outputs, pool):
    return [nn.Conv3d(inputs, outputs, kernel_size=3, padding=1), nn.ReLU(), nn.MaxPool3d(pool)]


# convspec:
#   input: [1, 3, 8, 32, 32]
class Clips(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(*stage(3, 8, (1, 2, 2)), *stage(8, 16, 2), *stage(16, 16, 2))
        self.fc = nn.Linear(16 * 2 * 4 * 4, 10)

    def forward(self, x):
        return self.fc(torch.flatten(self.body(x), 1))

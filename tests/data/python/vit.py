import torch
import torch.nn.functional as F
from torch import nn


# convspec:
#   input: [2, 3, 32, 32]
class ViT(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Conv2d(3, 48, kernel_size=4, stride=4)
        self.positions = nn.Parameter(torch.zeros(8 * 8, 48))
        self.norm = nn.LayerNorm(48)
        self.qkv = nn.Linear(48, 3 * 48)
        self.mlp = nn.Sequential(nn.Linear(48, 96), nn.GELU(), nn.Linear(96, 48))
        self.head = nn.Linear(48, 10)

    def forward(self, x):
        x = self.embed(x).flatten(2).mT + self.positions
        x = x + F.scaled_dot_product_attention(*self.qkv(self.norm(x)).chunk(3, -1))
        return self.head((x + self.mlp(x)).mean(1))

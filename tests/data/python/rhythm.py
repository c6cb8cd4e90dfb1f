import torch.nn.functional as F
from torch import nn


# convspec:
#   input: [2, 12, 256]
class Rhythm(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv1d(12, 16, kernel_size=7, padding=3)
        self.conv2 = nn.Conv1d(16, 32, kernel_size=5, padding=2)
        self.rnn = nn.GRU(32, 24, batch_first=True)
        self.fc = nn.Linear(24 * 16, 5)

    def forward(self, x):
        x = F.max_pool1d(F.relu(self.conv1(x)), 4)
        x = F.max_pool1d(F.relu(self.conv2(x)), 4)
        steps, _ = self.rnn(x.mT)
        return self.fc(steps.flatten(1))

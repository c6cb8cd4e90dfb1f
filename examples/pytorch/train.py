"""A training script with no main guard. Checking it reads no image, trains nothing and saves nothing."""

import argparse

import torch
from torch import nn
from torchvision import datasets, transforms

parser = argparse.ArgumentParser()
parser.add_argument("data", help="a folder with one folder of images for each class")
parser.add_argument("--width", type=int, default=16)
parser.add_argument("--classes", type=int, default=5)
args = parser.parse_args()

images = datasets.ImageFolder(args.data, transforms.Compose([transforms.Resize((64, 64)), transforms.ToTensor()]))
loader = torch.utils.data.DataLoader(images, batch_size=32, shuffle=True)


class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, width, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, 2 * width, 3, stride=2, padding=1),
            nn.ReLU(),
        )
        self.fc = nn.Linear(2 * width * 16 * 16, 1000)

    def forward(self, x):
        return self.fc(self.features(x).flatten(1))


# convspec:
#   input: [N, 3, 64, 64]
#   expect: [N, 5]
model = Net(args.width).cuda()
model.fc = nn.Linear(model.fc.in_features, args.classes).cuda()

optimizer = torch.optim.Adam(model.parameters())
for epoch in range(10):
    for x, y in loader:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x.cuda()), y.cuda())
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss:.3f}")
    torch.save(model.state_dict(), "checkpoint.pt")

from torch import nn


# convspec:
#   input: [2, 1, 32, 32]
#   expect: [2, 1, 32, 32]
class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 8, 3, stride=2, padding=1),
            nn.Conv2d(8, 16, 3, stride=2, padding=1),
            nn.Flatten(),
            nn.Linear(16 * 8 * 8, 24),
        )
        self.grow = nn.Linear(24, 16 * 8 * 8)
        self.decoder = nn.Sequential(
            nn.ConvTranspose2d(16, 8, 3, stride=2, padding=1, output_padding=1),
            nn.ConvTranspose2d(8, 1, 3, stride=2, padding=1, output_padding=1),
        )

    def forward(self, x):
        return self.decoder(self.grow(self.encoder(x)).view(-1, 16, 8, 8))

"""ResNet-50, BERT-base and ViT-B/16 in plain torch, with weights and inputs that a seed gives.

NumPy draws the numbers, so that every version of torch, on any machine, gets the same ones.
"""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

TOKENS, WIDTH, HEADS, LAYERS, VOCABULARY = 128, 768, 12, 12, 30522


def normalised_convolution(before, after, size, stride=1):
    return nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after)


class Bottleneck(nn.Module):
    def __init__(self, before, inner, stride):
        super().__init__()
        self.branch = nn.Sequential(
            *normalised_convolution(before, inner, 1),
            nn.ReLU(inplace=True),
            *normalised_convolution(inner, inner, 3, stride),
            nn.ReLU(inplace=True),
            *normalised_convolution(inner, 4 * inner, 1),
        )
        is_same = before == 4 * inner and stride == 1
        layers = () if is_same else normalised_convolution(before, 4 * inner, 1, stride)
        self.shortcut = nn.Sequential(*layers)

    def forward(self, x):
        return torch.relu(self.branch(x) + self.shortcut(x))


def resnet50():
    layers = [*normalised_convolution(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    before = 64
    for stage, count in enumerate((3, 4, 6, 3)):
        for index in range(count):
            layers.append(Bottleneck(before, 64 << stage, 2 if stage and not index else 1))
            before = 256 << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(before, 1000))


class EncoderLayer(nn.Module):
    def __init__(self, *, norm_first):
        super().__init__()
        self.norm_first = norm_first
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.first_norm, self.second_norm = (nn.LayerNorm(WIDTH, eps=1e-12) for _ in range(2))
        self.feed = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def attend(self, x, mask):
        q, k, v = (
            projection(x).unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(q, k, v, mask)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def forward(self, x, mask=None):
        if self.norm_first:
            x = x + self.attend(self.first_norm(x), mask)
            return x + self.feed(self.second_norm(x))
        x = self.first_norm(x + self.attend(x, mask))
        return self.second_norm(x + self.feed(x))


class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.empty(TOKENS, WIDTH))
        self.norm = nn.LayerNorm(WIDTH, eps=1e-12)
        self.layers = nn.ModuleList(EncoderLayer(norm_first=False) for _ in range(LAYERS))

    def forward(self, ids, mask):
        x, is_seen = self.norm(self.words(ids) + self.positions), mask[:, None, None, :] != 0
        for layer in self.layers:
            x = layer(x, is_seen)
        return x


class Vit(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, 16, 16)
        self.token = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.positions = nn.Parameter(torch.empty(197, WIDTH))
        self.layers = nn.Sequential(*(EncoderLayer(norm_first=True) for _ in range(LAYERS)))
        self.norm, self.head = nn.LayerNorm(WIDTH, eps=1e-12), nn.Linear(WIDTH, 1000)

    def forward(self, pixels):
        patches = self.patches(pixels).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(len(pixels), -1, -1), patches], 1) + self.positions
        return self.head(self.norm(self.layers(x))[:, 0])


NETWORKS = {"resnet50": resnet50, "bert": Bert, "vit": Vit}


def _uniform(rng, shape):
    """With a mean of 0 and a variance of 1."""
    return (rng.random(tuple(shape), np.float32) - np.float32(0.5)) * np.float32(12**0.5)


def seeded_network(name, dtype):
    """Its activations stay near unit size, so that a wrong kernel shows in the output."""
    with torch.device("meta"):
        network = NETWORKS[name]()
    rng, state = np.random.default_rng(0), {}
    for key, tensor in network.state_dict().items():
        values = _uniform(rng, tensor.shape)
        if tensor.ndim > 1:
            values *= np.float32(tensor[0].numel() ** -0.5)
        else:
            values = values * np.float32(0.1) + key.endswith(("weight", "running_var"))
        state[key] = torch.tensor(values).to(tensor.dtype)
    network.load_state_dict(state, assign=True)
    return network.to(getattr(torch, dtype)).eval().requires_grad_(False)


def seeded_inputs(name, batch, dtype):
    rng = np.random.default_rng(batch)
    if name != "bert":
        return [_uniform(rng, [batch, 3, 224, 224]).astype(dtype)]
    lengths = TOKENS * (1 + rng.random([batch, 1])) / 2
    ids = (rng.random([batch, TOKENS]) * VOCABULARY).astype(np.int64)
    return [ids, (np.arange(TOKENS) < lengths).astype(np.int64)]

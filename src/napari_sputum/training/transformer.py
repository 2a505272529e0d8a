"""The first blocks of DINOv2-small, whose features tell chromatin better than its last do."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_sputum.training.architectures import Weights

WIDTH, HEADS, DEPTH = 384, 6, 4
TOKEN_SIDE, TOKENS = 8, 9
"""A patch is 9 tokens of 8 pixels wide; the odd number centres one on the nucleus."""
FEATURES = 3 * WIDTH


class Block(nn.Module):
    def __init__(self, pretrained: Weights, prefix: str) -> None:
        super().__init__()

        def layer(module: nn.Module, *names: str) -> nn.Module:
            module.load_state_dict(
                {
                    part: torch.cat([pretrained[f"{prefix}.{name}.{part}"] for name in names])
                    for part in ("weight", "bias")
                }
            )
            return module

        parts = (f"attention.attention.{name}" for name in ("query", "key", "value"))
        self.norm1 = layer(nn.LayerNorm(WIDTH, 1e-6), "norm1")
        self.attend = layer(nn.Linear(WIDTH, 3 * WIDTH), *parts)
        self.project = layer(nn.Linear(WIDTH, WIDTH), "attention.output.dense")
        self.norm2 = layer(nn.LayerNorm(WIDTH, 1e-6), "norm2")
        self.widen = layer(nn.Linear(WIDTH, 4 * WIDTH), "mlp.fc1")
        self.narrow = layer(nn.Linear(4 * WIDTH, WIDTH), "mlp.fc2")
        scales = [pretrained[f"{prefix}.layer_scale{n}.lambda1"] for n in (1, 2)]
        self.scales = nn.Parameter(torch.stack(scales).float())

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            self.attend(self.norm1(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)
        x = torch.addcmul(x, self.scales[0], self.project(mixed.transpose(1, 2).flatten(2)))
        change = self.narrow(functional.gelu(self.widen(self.norm2(x))))
        return torch.addcmul(x, self.scales[1], change)


class Transformer(nn.Module):
    """`FEATURES` numbers for a patch: of the whole, and within two distances of the middle."""

    def __init__(self, pretrained: Weights) -> None:
        super().__init__()
        # Its tokens are 14 pixels wide. Enlarging ours to that is folded into the weights.
        stem = "embeddings.patch_embeddings.projection"
        pixels = torch.eye(TOKEN_SIDE**2).view(-1, 1, TOKEN_SIDE, TOKEN_SIDE)
        enlarged = functional.interpolate(pixels, 14, mode="bicubic").flatten(1)
        weights = pretrained[f"{stem}.weight"].float().flatten(2) @ enlarged.T
        self.tokenise = nn.Conv2d(3, WIDTH, TOKEN_SIDE, TOKEN_SIDE)
        self.tokenise.load_state_dict(
            {"weight": weights.view_as(self.tokenise.weight), "bias": pretrained[f"{stem}.bias"]}
        )
        positions = pretrained["embeddings.position_embeddings"].float()
        places = positions[:, 1:].view(1, 37, 37, WIDTH).permute(0, 3, 1, 2)
        places = functional.interpolate(places, TOKENS, mode="bicubic")
        self.places = nn.Parameter(places.flatten(2).transpose(1, 2))
        self.summary = nn.Parameter(pretrained["embeddings.cls_token"] + positions[:, :1])
        self.blocks = nn.Sequential(
            *(Block(pretrained, f"encoder.layer.{n}") for n in range(DEPTH))
        )

    def forward(self, rgb: Tensor) -> Tensor:
        tokens = self.tokenise((rgb - 0.5) / 0.25).flatten(2).transpose(1, 2) + self.places
        x = self.blocks(torch.cat([self.summary.expand(rgb.shape[0], 1, -1), tokens], 1)).float()
        grid = x[:, 1:].reshape(-1, TOKENS, TOKENS, WIDTH)
        near = [grid[:, rim:-rim, rim:-rim].mean((1, 2)) for rim in (3, 2)]
        return torch.cat([x[:, 0], *near], 1)

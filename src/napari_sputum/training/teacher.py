"""DINOv2-small as a classifier of patches. Too slow to ship, it teaches the one that does."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_sputum.training.architectures import Weights

WIDTH, HEADS, DEPTH = 384, 6, 12
TOKEN_SIDE, TOKENS = 14, 9
"""The patch is enlarged to this many tokens on a side; an odd number centres one on the nucleus."""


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


class Teacher(nn.Module):
    """Gives what `PatchNet` gives."""

    def __init__(self, types: int, pretrained: Weights) -> None:
        super().__init__()
        self.tokenise = nn.Linear(3 * TOKEN_SIDE**2, WIDTH)
        stem = "embeddings.patch_embeddings.projection"
        self.tokenise.load_state_dict(
            {"weight": pretrained[f"{stem}.weight"].flatten(1), "bias": pretrained[f"{stem}.bias"]}
        )
        positions = pretrained["embeddings.position_embeddings"].float()
        places = positions[:, 1:].view(1, 37, 37, WIDTH).permute(0, 3, 1, 2)
        places = functional.interpolate(places, TOKENS, mode="bicubic")
        self.places = nn.Parameter(places.flatten(2).transpose(1, 2).contiguous())
        self.summary = nn.Parameter(pretrained["embeddings.cls_token"] + positions[:, :1])
        self.blocks = nn.Sequential(
            *(Block(pretrained, f"encoder.layer.{n}") for n in range(DEPTH))
        )
        self.norm = nn.LayerNorm(WIDTH, 1e-6)
        self.norm.load_state_dict({p: pretrained[f"layernorm.{p}"] for p in ("weight", "bias")})
        self.head = nn.Linear(2 * WIDTH, types)
        nn.init.zeros_(self.head.weight)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        rgb = functional.interpolate((rgb - 0.5) / 0.25, TOKENS * TOKEN_SIDE, mode="bilinear")
        squares = rgb.reshape(-1, 3, TOKENS, TOKEN_SIDE, TOKENS, TOKEN_SIDE)
        x = self.tokenise(squares.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)) + self.places
        x = self.norm(self.blocks(torch.cat([self.summary.expand(len(x), 1, -1), x], 1)))
        embedding = torch.cat([x[:, 0], x[:, 1 + TOKENS**2 // 2]], 1)
        return embedding.float(), self.head(embedding).float()

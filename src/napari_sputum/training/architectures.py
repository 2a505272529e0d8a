"""The networks. Each starts from the early layers of an ImageNet ResNet-18."""

import torch
from torch import Tensor, nn
from torch.nn import functional

Weights = dict[str, Tensor]
POOLED = 512


def _convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    """ResNet's basic block; the attribute names are those of the pretrained file."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1, _ = _convolution(inputs, outputs, stride)
        self.conv2, self.bn2, _ = _convolution(outputs, outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return change.add(self.downsample(x)).relu_()


class Encoder(nn.Module):
    """Takes RGB in 0..1; gives feature maps at 1/2, 1/4, 1/8 and so on."""

    def __init__(self, widths: tuple[int, ...], pretrained: Weights) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        for number, (inputs, width) in enumerate(zip((64, *widths), widths, strict=False), 1):
            layer = nn.Sequential(Residual(inputs, width), Residual(width, width))
            self.add_module(f"layer{number}", layer)
        self.load_state_dict({name: pretrained[name] for name in self.state_dict()})

    def forward(self, rgb: Tensor) -> list[Tensor]:
        maps = [self.bn1(self.conv1((rgb - 0.6) * 4)).relu_()]
        x = functional.max_pool2d(maps[0], 3, 2, 1)
        for layer in list(self.children())[2:]:
            maps.append(x := layer(x))
        return maps


class Context(nn.Module):
    """Halves the resolution, and then sees far at little cost."""

    def __init__(self, inputs: int, width: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.shrink = _convolution(inputs, width, stride=2)
        self.steps = nn.ModuleList(_convolution(width, width, dilation=d) for d in dilations)

    def forward(self, features: Tensor) -> Tensor:
        x: Tensor = self.shrink(features)
        for step in self.steps:
            x = x + step(x)
        return x


class UNet(nn.Module):
    """Logits at the input's size, whose sides are multiples of 16."""

    def __init__(self, outputs: int, pretrained: Weights) -> None:
        super().__init__()
        self.encoder = Encoder((64, 128), pretrained)
        self.context = Context(128, 128, (1, 2, 1))
        steps = [(128, 128, 80), (80, 64, 48), (48, 64, 16)]
        self.narrow = nn.ModuleList(nn.Conv2d(deep, width, 1) for deep, _, width in steps)
        self.skip = nn.ModuleList(nn.Conv2d(side, width, 1, bias=False) for _, side, width in steps)
        self.blend = nn.ModuleList(_convolution(width, width) for _, _, width in steps)
        self.head = nn.Conv2d(16, outputs, 3, padding=1)

    def forward(self, rgb: Tensor) -> Tensor:
        maps = self.encoder(rgb)
        x = self.context(maps[-1])
        for narrow, skip, blend in zip(self.narrow, self.skip, self.blend, strict=True):
            x = blend(functional.interpolate(narrow(x), scale_factor=2.0) + skip(maps.pop()))
        logits = self.head(x).float().contiguous()
        enlarged: Tensor = functional.interpolate(logits, scale_factor=2.0, mode="bilinear")
        return enlarged


class SurveyNet(nn.Module):
    """Some numbers for each block of 16 × 16 pixels."""

    def __init__(self, outputs: int, pretrained: Weights) -> None:
        super().__init__()
        self.encoder = Encoder((64, 128), pretrained)
        self.context = Context(128, 128, (1, 1))
        self.head = nn.Conv2d(128, outputs, 1)

    def forward(self, rgb: Tensor) -> Tensor:
        answers: Tensor = self.head(self.context(self.encoder(rgb)[-1]))
        return answers.float()


class PatchNet(nn.Module):
    """An embedding of the cell in the middle of a patch, and the logits of its types."""

    def __init__(self, size: int, types: int, pretrained: Weights) -> None:
        super().__init__()
        self.encoder = Encoder((64, 128, 256), pretrained)
        self.embed = nn.Sequential(nn.Dropout(0.2), nn.Linear(POOLED, size), nn.BatchNorm1d(size))
        self.head = nn.Linear(size, types)

    def pooled(self, rgb: Tensor) -> Tensor:
        """`POOLED` numbers: of the whole patch, and of its middle."""
        x = self.encoder(rgb)[-1]
        return torch.cat([x.mean((2, 3)), x[:, :, 1:-1, 1:-1].mean((2, 3))], 1)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(self.pooled(rgb))
        return embedding, self.head(embedding)

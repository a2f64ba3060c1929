"""The early stages of MobileNetV3-Large, with timm's attribute names so that its weights load."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional


class BlockConfig(NamedTuple):
    """One row of Table 1 in Howard et al. 2019."""

    expanded_channels: int
    out_channels: int
    kernel_size: int
    stride: int = 1
    squeeze_channels: int = 0
    """Zero for a block without squeeze-and-excitation."""
    uses_hardswish: bool = False


STEM_CHANNELS = 16
STAGES = (
    [BlockConfig(16, 16, 3)],
    [BlockConfig(64, 24, 3, stride=2), BlockConfig(72, 24, 3)],
    [
        BlockConfig(72, 40, 5, stride=2, squeeze_channels=24),
        BlockConfig(120, 40, 5, squeeze_channels=32),
        BlockConfig(120, 40, 5, squeeze_channels=32),
    ],
    [
        BlockConfig(240, 80, 3, stride=2, uses_hardswish=True),
        BlockConfig(200, 80, 3, uses_hardswish=True),
        BlockConfig(184, 80, 3, uses_hardswish=True),
        BlockConfig(184, 80, 3, uses_hardswish=True),
    ],
)


class SqueezeExcite(nn.Module):
    """Channel attention (Hu et al. 2018), with a hard sigmoid gate."""

    def __init__(self, channels: int, squeeze_channels: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(channels, squeeze_channels, 1)
        self.conv_expand = nn.Conv2d(squeeze_channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        squeezed = self.conv_reduce(functional.adaptive_avg_pool2d(features, 1)).relu()
        return features * functional.hardsigmoid(self.conv_expand(squeezed))


class InvertedResidual(nn.Sequential):
    """An optional pointwise expansion, a depthwise convolution and a linear projection."""

    def __init__(self, in_channels: int, config: BlockConfig) -> None:
        super().__init__()
        channels = config.expanded_channels
        activation_class = nn.Hardswish if config.uses_hardswish else nn.ReLU
        self.has_residual = config.stride == 1 and in_channels == config.out_channels
        has_expansion = channels != in_channels
        if has_expansion:
            self.conv_pw = nn.Conv2d(in_channels, channels, 1, bias=False)
            self.bn1 = nn.BatchNorm2d(channels)
            self.act1 = activation_class()
        self.conv_dw = nn.Conv2d(
            channels,
            channels,
            config.kernel_size,
            config.stride,
            padding=config.kernel_size // 2,
            groups=channels,
            bias=False,
        )
        self.add_module("bn2" if has_expansion else "bn1", nn.BatchNorm2d(channels))
        self.act2 = activation_class()
        if config.squeeze_channels:
            self.se = SqueezeExcite(channels, config.squeeze_channels)
        projection = nn.Conv2d(channels, config.out_channels, 1, bias=False)
        self.add_module("conv_pwl" if has_expansion else "conv_pw", projection)
        self.add_module("bn3" if has_expansion else "bn2", nn.BatchNorm2d(config.out_channels))

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return input + output if self.has_residual else output


class MobileNet(nn.Module):
    """Returns the feature maps of strides 4, 8 and 16."""

    channels = tuple(stage[-1].out_channels for stage in STAGES[1:])
    """Of those three maps."""

    def __init__(self) -> None:
        super().__init__()
        self.conv_stem = nn.Conv2d(3, STEM_CHANNELS, 3, stride=2, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(STEM_CHANNELS)
        self.blocks = nn.ModuleList()
        in_channels = STEM_CHANNELS
        for configs in STAGES:
            stage = nn.Sequential()
            for config in configs:
                stage.append(InvertedResidual(in_channels, config))
                in_channels = config.out_channels
            self.blocks.append(stage)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = functional.hardswish(self.bn1(self.conv_stem(images)))
        stage_outputs = []
        for stage in self.blocks:
            features = stage(features)
            stage_outputs.append(features)
        return stage_outputs[1:]

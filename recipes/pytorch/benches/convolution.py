"""float32 convolutions, each large enough that PyTorch hands it to oneDNN on one thread."""

import torch

import abtool

LAYOUTS = ["contiguous", "channels_last"]


def image(*shape, layout):
    """A random four-dimensional tensor in one of LAYOUTS."""
    formats = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
    return torch.randn(shape).contiguous(memory_format=formats[layout])


@abtool.bench(layout=LAYOUTS)
def conv2d(layout):
    """The 3x3 layer of ResNet-50's first stage."""
    x = image(2, 64, 56, 56, layout=layout)
    weight = image(64, 64, 3, 3, layout=layout)
    return lambda: torch.conv2d(x, weight, padding=1)


@abtool.bench
def conv2d_depthwise():
    """A 3x3 layer with one filter a channel, as in MobileNet."""
    x = image(2, 144, 56, 56, layout="channels_last")
    weight = image(144, 1, 3, 3, layout="channels_last")
    return lambda: torch.conv2d(x, weight, padding=1, groups=144)


@abtool.bench
def conv1d():
    """A layer of an audio encoder."""
    x, weight = torch.randn(2, 64, 1000), torch.randn(128, 64, 5)
    return lambda: torch.conv1d(x, weight, padding=2)


@abtool.bench
def conv3d():
    """A 3x3x3 layer over a small volume."""
    x, weight = torch.randn(2, 16, 8, 24, 24), torch.randn(32, 16, 3, 3, 3)
    return lambda: torch.conv3d(x, weight, padding=1)


@abtool.bench
def conv_transpose1d_overlap_add():
    """The last step of an inverse STFT: 224 frames of 1024 samples, 256 apart, into one channel.

    pytorch/pytorch#120982: on AVX2, torch 2.2.0 and 2.3.0 take about seven times as long as 2.1.2.
    """
    x, weight = torch.rand(1, 1026, 224), torch.rand(1026, 1, 1024)
    return lambda: torch.conv_transpose1d(x, weight, stride=256)


@abtool.bench
def conv2d_input_grad():
    """The backward pass to the input of a 4x4 layer with stride 2 and many channels.

    On AVX2, oneDNN commit ee3b12d538, between v3.3.2 and v3.3.5, made it about 22% slower.
    """
    x = image(4, 256, 16, 16, layout="channels_last").requires_grad_()
    weight = image(512, 256, 4, 4, layout="channels_last")
    y = torch.conv2d(x, weight, stride=2, padding=1)
    upstream = torch.ones_like(y)
    return lambda: torch.autograd.grad(y, x, upstream, retain_graph=True)

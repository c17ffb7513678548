"""Convolutions that have crashed, hung or raised in a released PyTorch.

Shapes and strides select the faulty kernel, so they must stay as they are. The references use
only slices and sums, which never reach oneDNN.
"""

import torch

import abtool


def check(actual, expected, tolerance):
    # Not torch.testing.assert_close: its first call can take a second, and every run is a first.
    assert actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}"
    error = float((actual - expected).abs().max())
    assert error <= tolerance, f"off by {error:.3g}, more than {tolerance}"


@abtool.case(needs="avx512f")
def conv1d_after_transpose():
    """pytorch/pytorch#120547: a RuntimeError about std::vector's max_size() in torch 2.2.0.

    The layer is depthwise, its kernel is far longer than the input, and the input is a transposed
    view. Upstream names oneDNN commit bbaec145f8 as the fix.
    """
    channels, taps = 16, 32
    x = torch.rand(1, 1, channels).transpose(1, 2)
    weight, bias = torch.ones(channels, 1, taps), torch.ones(channels)

    actual = torch.conv1d(x, weight, bias, padding=16, groups=channels)

    # Both windows hold the single sample; the rest of each is padding.
    check(actual, torch.cat([x, x], dim=2) + 1, tolerance=1e-5)


@abtool.case(needs="avx512f")
def conv2d_after_permute():
    """pytorch/pytorch#120211: SIGFPE in torch 2.2.0, reported fixed by oneDNN v3.3.5.

    It takes a depthwise layer, an NHWC image viewed as NCHW, and 15 taps: 13 do not trigger it.
    """
    side, taps = 1024, 15
    x = torch.rand(1, side, side, 3).permute(0, 3, 1, 2)

    actual = torch.conv2d(x, torch.ones(3, 1, 1, taps), groups=3)

    expected = sum(x.narrow(3, tap, side - taps + 1) for tap in range(taps))
    check(actual, expected, tolerance=1e-4)


@abtool.case(needs="avx512f")
def conv3d_depthwise():
    """pytorch/pytorch#120406: a segfault or a hang in torch 2.2.0, reported fixed by oneDNN v3.3.5.

    The layer is depthwise, with 17 taps along the last axis.
    """
    taps = 17
    x = torch.ones(2, 3, 8, 9, 26)

    actual = torch.conv3d(x, torch.ones(3, 1, 1, 1, taps), groups=3)

    check(actual, x.unfold(4, taps, 1).sum(5), tolerance=0)


@abtool.case
def conv1x1_weight_grad():
    """uxlfoundation/oneDNN#6035: memory corruption in each release tried from torch 2.0.1 to 2.9.1.

    It strikes in the backward pass of a 1x1 layer with stride 2, when the input is channels-last
    and has few channels. One thread makes it a SIGSEGV or SIGABRT; with more, a run may also hang
    or pass.
    """
    torch.set_num_threads(1)
    torch.manual_seed(0)
    x = torch.randn(32, 32, 32, 4).permute(0, 3, 1, 2)
    weight = torch.randn(8, 4, 1, 1, requires_grad=True)

    torch.conv2d(x, weight, stride=2).sum().backward()

    # The loss is a plain sum, so a weight's gradient is the total of the pixels it multiplied.
    totals = x.double()[..., ::2, ::2].sum(dim=(0, 2, 3), keepdim=True)
    check(weight.grad, totals.expand_as(weight), tolerance=0.05)

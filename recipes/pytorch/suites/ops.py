"""The operators that oneDNN serves, each large enough that PyTorch hands it over on one thread.

Every operator runs in float32. The other data types and the second layout go to those where they
have kernels of their own.
"""

import itertools
import math

import torch
import torch.nn.functional as F
from torch_inputs import LAYOUTS, bench, fewer, is_emulated, needs, needs_onednn, shuffled, tensor

import abtool

FLOATS = ["float32", "bfloat16", "float16"]
EVERY = [*FLOATS, "int8"]


def int8_weight(*shape):
    return torch.quantize_per_tensor(tensor(*shape), 1 / 64, 0, torch.qint8)


def convolution(x, weight_shape, dtype, layout="contiguous", groups=1):
    """A function of inputs like `x`, with padding that keeps their size."""
    dims, taps = x.dim() - 2, math.prod(weight_shape[1:])
    padding = [size // 2 for size in weight_shape[2:]]
    if dtype == "int8":
        pack, run = (getattr(torch.ops.quantized, f"conv{dims}d{end}") for end in ("_prepack", ""))
        packed = pack(int8_weight(*weight_shape), None, [1] * dims, padding, [1] * dims, groups)
        return lambda x: run(x, packed, math.sqrt(taps) / 100, 128)
    weight, run = tensor(*weight_shape, dtype=dtype, layout=layout), getattr(F, f"conv{dims}d")
    return lambda x: run(x, weight, padding=padding, groups=groups)


def timed_convolution(shape, weight_shape, dtype, layout="contiguous", groups=1):
    x = tensor(*shape, dtype=dtype, layout=layout)
    run = convolution(x, weight_shape, dtype, layout, groups)
    flops = 2 * x.numel() // shape[1] * math.prod(weight_shape)
    return abtool.timed(lambda: run(x), flops=flops)


def projection(features, dtype):
    if dtype == "int8":
        packed = torch.ops.quantized.linear_prepack(int8_weight(features, features), None)
        return lambda x: torch.ops.quantized.linear(x, packed, math.sqrt(features) / 100, 128)
    weight, bias = tensor(features, features, dtype=dtype), tensor(features, dtype=dtype)
    return lambda x: F.linear(x, weight, bias)


@bench(dtype=EVERY)
def conv1d(dtype):
    """A layer of an audio encoder."""
    return timed_convolution((2, 32, 500), (fewer(64, dtype), 32, 5), dtype)


@bench(dtype=EVERY, layout=LAYOUTS)
def conv2d(dtype, layout):
    """A 3x3 layer of a ResNet."""
    return timed_convolution((2, 64, 14, 14), (fewer(64, dtype), 64, 3, 3), dtype, layout)


@bench(dtype=["float32"], layout=LAYOUTS)
@bench(dtype=["bfloat16", "int8"], layout=["channels_last"])
def conv3d(dtype, layout):
    return timed_convolution((2, 16, 6, 12, 12), (fewer(16, dtype), 16, 3, 3, 3), dtype, layout)


@bench(dtype=["float32"], layout=LAYOUTS)
@bench(dtype=["bfloat16", "int8"], layout=["channels_last"])
def conv2d_depthwise(dtype, layout):
    """One filter a channel, as in MobileNet."""
    n = fewer(96, dtype)
    return timed_convolution((2, n, 28, 28), (n, 1, 3, 3), dtype, layout, groups=n)


@bench(dtype=["float32"], layout=LAYOUTS)
@bench(dtype=["bfloat16"], layout=["channels_last"])
def conv_transpose2d(dtype, layout):
    """A decoder's step up."""
    x = tensor(2, 64, 12, 12, dtype=dtype, layout=layout)
    weight = tensor(64, fewer(32, dtype), 4, 4, dtype=dtype, layout=layout)
    return lambda: F.conv_transpose2d(x, weight, stride=2, padding=1)


@bench(dtype=["float32"], layout=LAYOUTS)
@bench(dtype=["bfloat16", "float16"], layout=["channels_last"])
def conv2d_backward(dtype, layout):
    """To the input and to the weights."""
    x = tensor(2, 32, 14, 14, dtype=dtype, layout=layout).requires_grad_()
    weight = tensor(fewer(32, dtype), 32, 3, 3, dtype=dtype, layout=layout).requires_grad_()
    return backward(F.conv2d(x, weight, padding=1), x, weight)


def backward(y, *inputs):
    """From a scalar: given a gradient, some releases import SymPy in the first call."""
    loss = (y * torch.empty_like(y).copy_(tensor(*y.shape))).sum()
    return lambda: torch.autograd.grad(loss, inputs, retain_graph=True)


@bench(dtype=["float32", "int8"])
def conv2d_changing_shapes(dtype):
    """More image sizes than oneDNN's cache holds, so every call makes its kernel."""
    pool = tensor(2 * 16 * 64 * 64, dtype=dtype)
    run = convolution(pool.view(2, 16, 64, 64), (16, 16, 3, 3), dtype)
    sizes = shuffled(itertools.product(range(30, 64), repeat=2))

    def call():
        height, width = next(sizes)
        return run(pool[: 2 * 16 * height * width].view(2, 16, height, width))

    return call


@bench()
def conv_transpose1d_overlap_add():
    """The last step of an inverse STFT: 224 frames of 1024 samples, 256 apart, into one channel.

    pytorch/pytorch#120982: on AVX2, torch 2.2.0 and 2.3.0 take about seven times as long as 2.1.2.
    """
    x, weight = tensor(1, 1026, 224), tensor(1026, 1, 1024)
    return lambda: torch.conv_transpose1d(x, weight, stride=256)


@bench()
def conv2d_input_grad():
    """The backward pass to the input of a 4x4 layer with stride 2 and many channels.

    On AVX2, oneDNN commit ee3b12d538, between v3.3.2 and v3.3.5, made it about 22% slower.
    """
    x = tensor(4, 256, 16, 16, layout="channels_last").requires_grad_()
    weight = tensor(512, 256, 4, 4, layout="channels_last")
    return backward(torch.conv2d(x, weight, stride=2, padding=1), x)


@bench(dtype=EVERY)
def linear(dtype):
    """A transformer's projection."""
    x, run = tensor(fewer(32, dtype), 384, dtype=dtype), projection(384, dtype)
    return abtool.timed(lambda: run(x), flops=2 * len(x) * 384**2)


@bench(dtype=["float32", "int8"])
def linear_changing_shapes(dtype):
    """Sequences of 64 lengths, which come round again."""
    x, run = tensor(80, 256, dtype=dtype), projection(256, dtype)
    lengths = shuffled(range(17, 81))
    return lambda: run(x[: next(lengths)])


@bench()
def linear_onednn():
    """On x86, `linear` in float32 goes to the BLAS library. Compiled models come this way."""
    needs_onednn()
    x, bias = tensor(64, 384), tensor(384)
    weight = torch.ops.mkldnn._reorder_linear_weight(tensor(384, 384), len(x))
    run = torch.ops.mkldnn._linear_pointwise
    return abtool.timed(lambda: run(x, weight, bias, "relu", [], ""), flops=2 * 64 * 384**2)


@bench(dtype=EVERY)
def matmul(dtype):
    n = 160
    if dtype == "int8":
        needs(hasattr(torch, "_int_mm"), "this PyTorch has no int8 matmul")
        a, b = (tensor(n, n, low=-64, high=64).to(torch.int8) for _ in range(2))
        return abtool.timed(lambda: torch._int_mm(a, b), flops=2 * n**3)
    a, b = tensor(fewer(n, dtype), n, dtype=dtype), tensor(n, n, dtype=dtype)
    return abtool.timed(lambda: a @ b, flops=2 * len(a) * n**2)


@bench(dtype=FLOATS)
def matmul_batched(dtype):
    """Attention's scores: the second factor is transposed."""
    a, b = (tensor(fewer(16, dtype), 64, 64, dtype=dtype) for _ in range(2))
    return abtool.timed(lambda: a @ b.mT, flops=2 * len(a) * 64**3)


@bench(dtype=["bfloat16", "float16"])
def matmul_one_row(dtype):
    """A language model's step."""
    x, weight = tensor(1, 512, dtype=dtype), tensor(512, 512, dtype=dtype)
    return abtool.timed(lambda: x @ weight.T, flops=2 * 512**2)


@bench(dtype=["float32"], layout=LAYOUTS)
@bench(dtype=["bfloat16", "int8"], layout=["channels_last"])
def max_pool2d(dtype, layout):
    x = tensor(2, 32, 28, 28, dtype=dtype, layout=layout)
    return lambda: F.max_pool2d(x, 3, stride=2, padding=1)


@bench()
def avg_pool2d_onednn():
    needs_onednn()
    x = tensor(2, 64, 28, 28).to_mkldnn()
    return lambda: F.avg_pool2d(x, 3, stride=2, padding=1)


@bench(dtype=["float32"], layout=LAYOUTS)
@bench(dtype=["bfloat16"], layout=["channels_last"])
def batch_norm(dtype, layout):
    """With the batch's own statistics, as in training."""
    x = tensor(4, 32, 20, 20, dtype=dtype, layout=layout)
    weight, bias = tensor(32, dtype=dtype), tensor(32, dtype=dtype)
    return lambda: F.batch_norm(x, None, None, weight, bias, training=True)


@bench(dtype=FLOATS)
def layer_norm(dtype):
    x, weight, bias = (tensor(*shape, dtype=dtype) for shape in [(64, 768), (768,), (768,)])
    return lambda: F.layer_norm(x, (768,), weight, bias)


def recurrent(dtype):
    layer = torch.nn.LSTM(64, 64)
    for parameter in layer.parameters():
        parameter.data = tensor(*parameter.shape, dtype=dtype, low=-0.125, high=0.125)
    return layer, tensor(16, 8, 64, dtype=dtype)


@bench(dtype=FLOATS)
def lstm(dtype):
    needs(not is_emulated(dtype), f"oneDNN has no {dtype} LSTM for this CPU")
    layer, x = recurrent(dtype)
    layer.eval()
    torch.set_grad_enabled(False)
    return lambda: layer(x)[0]


@bench()
def lstm_backward():
    layer, x = recurrent("float32")
    return backward(layer(x)[0], *layer.parameters())


@bench(dtype=FLOATS)
def attention(dtype):
    query, key, value = (tensor(1, 4, 96, 64, dtype=dtype) for _ in range(3))
    return lambda: F.scaled_dot_product_attention(query, key, value, is_causal=True)


@bench()
def attention_changing_shapes():
    """One new token against a history that grows."""
    query, key, value = tensor(1, 8, 1, 64), tensor(1, 8, 256, 64), tensor(1, 8, 256, 64)
    lengths = itertools.cycle(range(128, 256))

    def call():
        length = next(lengths)
        return F.scaled_dot_product_attention(query, key[:, :, :length], value[:, :, :length])

    return call

"""Whole networks with random weights.

Every model runs eagerly in float32. A compilation takes up to minutes in each process, so the other
modes and precisions go to a few models each.
"""

import contextlib
import math

import timm
import torch
import torchvision
from torch_inputs import bench, is_emulated, needs, needs_int8, needs_onednn, tensor

import abtool

BUILDERS = {
    "alexnet": lambda: torchvision.models.alexnet(dropout=0),
    "resnet18": torchvision.models.resnet18,
    "efficientnet_b0": lambda: timm.create_model("efficientnet_b0"),
    "rexnet_100": lambda: timm.create_model("rexnet_100", drop_rate=0),
    "tinynet_a": lambda: timm.create_model("tinynet_a"),
    "transformer": lambda: torch.nn.TransformerEncoder(
        torch.nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True), 2
    ),
}
BATCH, PIXELS, TOKENS = 2, 128, 64
TOLERANCES = {"float32": 0.01, "autocast": 0.25, "int8": 0.25}
"""Rounding adds up from layer to layer."""


def network(model):
    """The model and an input. Releases draw their initial weights differently, so this redraws."""
    module = BUILDERS[model]().to(abtool.device())
    torch.manual_seed(0)
    for parameter in module.parameters():
        bound = math.sqrt(3 / parameter[0].numel())
        if parameter.dim() > 1:
            parameter.data = tensor(*parameter.shape, low=-bound, high=bound)
        elif parameter.min() != parameter.max():
            parameter.data = tensor(*parameter.shape, low=-0.1, high=0.1)
    if model == "transformer":
        return module, tensor(BATCH, TOKENS, 256)
    module = module.to(memory_format=torch.channels_last)
    return module, tensor(BATCH, 3, PIXELS, PIXELS, layout="channels_last")


def autocast(precision):
    if precision != "autocast":
        return contextlib.nullcontext()
    needs(not is_emulated("bfloat16"), "oneDNN has no bfloat16 kernels for this CPU")
    return torch.autocast(abtool.device(), torch.bfloat16, cache_enabled=False)


def quantised(module, x):
    needs_int8()
    from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

    observed = quantize_fx.prepare_fx(module, get_default_qconfig_mapping("onednn"), (x,))
    observed(x)
    return quantize_fx.convert_fx(observed)


def in_mode(mode, module, x):
    if mode == "onednn_graph":
        needs_onednn()
        torch.jit.enable_onednn_fusion(True)
        torch._C._jit_set_autocast_mode(False)  # the trace has the casts already
        return torch.jit.freeze(torch.jit.trace(module, x, check_trace=False))
    if mode.startswith("inductor"):
        import torch._inductor.config as config

        # Without freezing, Inductor leaves oneDNN's fusions and packed weights unused.
        config.freezing, config.compile_threads = not module.training, torch.get_num_threads()
        return torch.compile(module, dynamic=mode == "inductor_dynamic")
    return module


@bench(model=list(BUILDERS), mode=["eager"], precision=["float32"])
@bench(model=["resnet18", "tinynet_a", "transformer"], mode=["eager"], precision=["autocast"])
@bench(model=["resnet18", "rexnet_100"], mode=["eager"], precision=["int8"])
@bench(model=["resnet18"], mode=["onednn_graph"], precision=["float32", "autocast"])
@bench(model=["alexnet"], mode=["inductor_static"], precision=["float32"])
@bench(model=["tinynet_a"], mode=["inductor_static"], precision=["autocast"])
@bench(model=["rexnet_100"], mode=["inductor_dynamic"], precision=["float32"])
def inference(model, mode, precision):
    context = autocast(precision)
    module, x = network(model)
    torch.set_grad_enabled(False)
    module = quantised(module.eval(), x) if precision == "int8" else module.eval()
    if model == "transformer" and precision == "autocast":
        module.train()  # it has no dropout, and in older releases its fast path cannot autocast
    with context:
        run = in_mode(mode, module, x)

    def call():
        with context:
            return run(x)

    return abtool.timed(call, tolerance=TOLERANCES[precision])


@bench(model=["resnet18", "efficientnet_b0", "transformer"], mode=["eager"], precision=["float32"])
@bench(model=["resnet18"], mode=["eager"], precision=["autocast"])
@bench(model=["transformer"], mode=["inductor_static"], precision=["float32"])
def training(model, mode, precision):
    """Forward and backward. The weights stay as they are, so that every call does the same."""
    context = autocast(precision)
    module, x = network(model)
    weights = list(module.train().parameters())
    run = in_mode(mode, module, x)

    def call():
        with context:
            y = run(x)
        gradients = torch.autograd.grad(y.float().sin().sum(), weights)
        return y, gradients[0].norm()

    return abtool.timed(call, tolerance=TOLERANCES[precision])

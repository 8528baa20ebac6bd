"""The floating-point operations of convolutions and matrix products in a forward pass. A multiply-add counts as two."""

from contextlib import ExitStack
from typing import Any, override

import torch
from torch import Tensor, nn
from torch.backends import mha, mkldnn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode, flop_registry


@torch.no_grad()
def count_flops(module: nn.Module, inputs: tuple[Tensor, ...]) -> int:
    """Return the FLOPs of `module(*inputs)`, for any module on the CPU."""
    with ExitStack() as stack:
        # torch has no FLOP formulas for its fused attention and LSTM kernels, so they are disabled.
        stack.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        stack.enter_context(mkldnn.flags(enabled=False, allow_tf32=None))
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        counter = stack.enter_context(FlopCounterMode(display=False))
        module(*inputs)
    return int(counter.get_total_flops())


@torch.no_grad()
def count_unfused_flops(module: nn.Module, inputs: tuple[Tensor, ...]) -> int:
    """Return the FLOPs of `module(*inputs)`, for a module that uses no fused attention or LSTM kernel.

    Unlike `count_flops`, this doesn't import torch's compiler, which takes one to two seconds in each worker.
    """
    counter = _FlopCounter()  # type: ignore[no-untyped-call]
    with counter:
        module(*inputs)
    return counter.flop_count


class _FlopCounter(TorchDispatchMode):
    """A dispatch mode that sums torch's FLOP formulas over the operators that run within it."""

    flop_count: int = 0

    @classmethod
    @override
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch imports `torch._dynamo` to wrap `__torch_dispatch__`.

    @override
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        output = func(*args, **kwargs)
        formula = flop_registry.get(func.overloadpacket)
        if formula is not None:
            self.flop_count += formula(*args, **kwargs, out_val=output)
        return output

"""What the GPU tests ask of a real GPU."""

from types import SimpleNamespace

import torch


def work():
    assert torch.ones(8, device="cuda").sum().item() == 8


def long_kernel():
    """30 s at 2 GHz. It ends by itself, so no failure of ours can leave the GPU stuck."""
    torch.cuda._sleep(60 * 10**9)
    torch.cuda.synchronize()


def illegal_access():
    real = torch.zeros(1, dtype=torch.uint8, device="cuda")
    overstated = dict(real.__cuda_array_interface__, shape=(2**44,))
    view = SimpleNamespace(__cuda_array_interface__=overstated)
    torch.as_tensor(view, device="cuda")[-1:].add_(1)
    torch.cuda.synchronize()

"""Run a few small torch kernels on the GPU, CUDA or ROCm.

Exits non-zero on a CPU wheel, with no usable GPU, or when the wheel has no kernel for the GPU.
"""

import sys

import torch

if not (torch.version.cuda or getattr(torch.version, "hip", None)):
    sys.exit(f"torch {torch.__version__} is a CPU build")
if not torch.cuda.is_available():
    sys.exit(f"torch {torch.__version__} finds no usable GPU")

# A copy needs no kernel, so it takes arithmetic to show that the wheel supports the GPU. Products
# and convolutions come from the vendor's libraries, each with its own list of GPUs.
ones = torch.ones(2, 2).to("cuda")
image = ones.view(1, 1, 2, 2)
for name, result, expected in [
    ("sum", (ones + ones).sum(), 8),
    ("product", (ones @ ones).sum(), 8),
    ("convolution", torch.nn.functional.conv2d(image, image), 4),
]:
    if not result.is_cuda or not abs(result.item() - expected) < 0.01:
        sys.exit(f"the {name} gave a wrong result: {result}")
print(f"torch {torch.__version__} ran kernels on {torch.cuda.get_device_name(0)}")

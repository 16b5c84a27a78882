"""Run two small MXNet kernels on each GPU.

Exits non-zero on a CPU wheel, with no usable GPU, or when the wheel has no kernel for the GPU.
"""

import sys

import mxnet as mx
from mxnet import nd

if not mx.context.num_gpus():
    sys.exit(f"mxnet {mx.__version__} is a CPU build or finds no usable GPU")

for index in range(mx.context.num_gpus()):
    # The sum is MXNet's own kernel. The convolution is cuDNN's, which has its own list of GPUs.
    image = nd.ones((1, 1, 2, 2), ctx=mx.gpu(index))
    result = nd.Convolution(image + image, image, kernel=(2, 2), num_filter=1, no_bias=True)
    if result.context.device_type != "gpu" or not abs(result.asnumpy().item() - 8) < 0.01:
        sys.exit(f"the kernels gave a wrong result: {result}")
    print(f"mxnet {mx.__version__} ran kernels on {result.context}")

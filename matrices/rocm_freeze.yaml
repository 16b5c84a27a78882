# yaml-language-server: $schema=../docs/matrix.schema.json
# torch's MNIST example freezes on a Radeon. The CPU platform is only a control.

packages:
  torch: ">=2.2.1,<=2.3.1"    # the report is about 2.3.1

platforms:
  cpu:
    dockerfile: ../Dockerfiles/cpu.Dockerfile

  # Neither has been run on a GPU.
  rocm6.0:
    accelerator: rocm
    only: {torch: ">=2.3"}
    dockerfile: ../Dockerfiles/rocm.Dockerfile
    build-args: {ROCM_VERSION: 6.0.2}
    probe: ../repro_cases/probes/torch_kernel.py
  rocm5.7:
    accelerator: rocm
    only: {torch: "<2.3"}
    dockerfile: ../Dockerfiles/rocm.Dockerfile
    build-args: {ROCM_VERSION: 5.7.1}
    probe: ../repro_cases/probes/torch_kernel.py

cases:
  rocm_mnist_eval_freeze:
    description: The first copy to the GPU after training spins for ever
    link: https://github.com/pytorch/examples/issues/1292
    script: ../repro_cases/rocm_mnist_eval_freeze.py
    accelerator: rocm
    timeout: 5 min            # ROCm compiles its convolution kernels on first use

adjust:
  - when: {accelerator: rocm}
    install: {torch: "torch=={torch}+{platform}"}
    # Two pages of PyTorch's index rather than all of it, which would also supply torch's other
    # dependencies, some without the upload times that dated dependencies need.
    find-links:
      - https://download.pytorch.org/whl/{platform}/torch/
      - https://download.pytorch.org/whl/{platform}/pytorch-triton-rocm/
    env:
      HSA_ENABLE_SDMA: [1, 0]                 # 0 copies without the DMA engines; 1 is the default
    pass-env: [HSA_OVERRIDE_GFX_VERSION]      # for a GPU that the wheels have no kernels for

#!/bin/bash
# Makes an environment in the folder $1 (1.7 GB) that can compile FlashAttention-4.
# PyTorch comes from conda-forge, since PyPI's brings gigabytes of CUDA libraries.
set -euo pipefail

readonly environment=${1:?usage: $0 FOLDER}

if ! command -v micromamba >/dev/null; then
  echo "This needs micromamba: https://mamba.readthedocs.io" >&2
  exit 1
fi

echo "Installing FlashAttention-4 into $environment"
micromamba create -q -y -p "$(realpath -m "$environment")" -c conda-forge --override-channels \
  python=3.12 pip 'pytorch-cpu=2.9.1=cpu_generic*'

# run_flash_attention_4.py knows the kernel's parameters as these versions lay them out.
"$environment/bin/python" -m pip install -q --no-compile --root-user-action=ignore \
  flash-attn-4==4.0.0b36 nvidia-cutlass-dsl==4.9.0 quack-kernels==0.6.5 \
  apache-tvm-ffi==0.1.16 torch-c-dlpack-ext==0.1.5 triton==3.6.0

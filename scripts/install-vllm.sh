#!/bin/bash
# Makes an environment in the folder $1 (9 GB) with vLLM from PyPI, and what fa4 needs beside it.
set -euo pipefail

readonly environment=${1:?usage: $0 FOLDER}

echo "Installing vLLM into $environment"
"${PYTHON:-python3}" -m venv "$environment"
"$environment/bin/python" -m pip install -q --no-compile vllm==0.36.0 nanobind-backend==1.0.0 \
  pytest==9.2.0

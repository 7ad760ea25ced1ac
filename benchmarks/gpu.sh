#!/bin/sh
# Run the GPU tests, and then time the ResNet and the summaries: benchmarks/gpu.sh
# PYTHON names the interpreter. Arguments go to resnet_gpu.py.
set -eu
cd "$(dirname "$0")/.."
python=${PYTHON:-.venv/bin/python}

"$python" -c '
import sys, torch
if not torch.cuda.is_available():
    sys.exit(f"error: torch {torch.__version__} sees no CUDA GPU, so nothing was run")
print(torch.cuda.get_device_name())'
"$python" -m pytest -k "gpu or cuda"
"$python" benchmarks/resnet_gpu.py "$@"
"$python" benchmarks/summaries_gpu.py

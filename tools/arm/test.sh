#!/bin/sh
# Runs the kernel tests as aarch64. Usage: test.sh EMULATED_PYTHON
set -eu
QEMU_CPU=cortex-a76 "$1" -m pytest --quiet tests/kernels

#!/bin/sh
# Runs the kernel tests as aarch64, on two emulators at a time. Usage: test.sh EMULATED_PYTHON
set -eu
python=$1
run() { cpu=$1; shift; QEMU_CPU=$cpu "$python" -m pytest --quiet -p no:cacheprovider "$@"; }

run cortex-a76 tests/kernels &
everything=$!
# The Cortex-A53 has no dot-product instruction. The Neoverse V1 has i8mm, and SVE, for which LLVM has miscompiled sums.
status=0
for cpu in cortex-a53 neoverse-v1; do run $cpu tests/kernels/test_integer.py tests/kernels/test_products.py || status=1; done
wait $everything
exit $status

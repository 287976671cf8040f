#!/bin/sh
# Builds dist/ from the last commit. Then runs the main job from the wheel, the sdist and a git URL, each in a clean
# environment outside the checkout. The sdist gets the oldest dependencies that pyproject.toml allows.
# NEWEST_PYTHON=/path/to/python gives the git install another interpreter.
set -eu
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git clone --quiet . "$scratch/source"
.venv/bin/python -m build --outdir "$scratch/dist" "$scratch/source" > "$scratch/build.log"
cp -r models "$scratch"
cd "$scratch"

try() {
    name=$1 python=$2
    shift 2
    "$python" -m venv "$name"
    "$name/bin/pip" install --quiet --disable-pip-version-check "$@"
    export NNRUN_CACHE_DIR="$scratch/$name/kernels"
    answer=$("$name/bin/nnrun" infer models/waveform_lstm.tflite -i models/square_wave.npy --top 1 --labels models/waveform_labels.txt)
    test "${answer%%	*}" = square
    for model in models/*.tflite; do "$name/bin/nnrun" infer "$model" --threads 2 > /dev/null 2>&1; done
    "$name/bin/nnrun" export models/waveform_lstm.tflite --cpu cortex-m4 -o "$name/exported" > /dev/null
    ls "$name"/lib/python3*/site-packages/nnrun/backends/cpu/loading/prebuilt/*.kernel > /dev/null
    test -f "$name"/lib/python3*/site-packages/nnrun/py.typed
    echo "$name: right answer on $("$name/bin/python" --version), $("$name/bin/pip" freeze | grep -i '^num' | xargs)"
}

oldest=$(sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' source/pyproject.toml)
try wheel "${PYTHON:-python3}" dist/*.whl
try sdist "${PYTHON:-python3}" dist/*.tar.gz $oldest
try git "${NEWEST_PYTHON:-${PYTHON:-python3}}" "git+file://$scratch/source"
mkdir -p "$checkout/dist"
cp dist/* "$checkout/dist"

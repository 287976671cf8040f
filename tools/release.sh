#!/bin/sh
# Builds dist/ from the last commit. Then runs the main jobs from the wheel, the sdist and a git URL, each in a clean
# environment outside the checkout, first without the extras and then with them. That needs an OpenCL driver.
# The sdist gets the oldest dependencies that pyproject.toml allows.
# NEWEST_PYTHON=/path/to/python gives the git install another interpreter.
set -eu
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git clone --quiet . "$scratch/source"
.venv/bin/python -m build --outdir "$scratch/dist" "$scratch/source" > "$scratch/build.log"
cp -r models "$scratch"
cd "$scratch"

nnrun() { "$name/bin/nnrun" "$@"; }
install() { "$name/bin/pip" install --quiet --disable-pip-version-check "$@"; }

classify() {
    answer=$(nnrun infer models/waveform_lstm.tflite -i models/square_wave.npy --top 1 --labels models/waveform_labels.txt "$@")
    test "${answer%%	*}" = square
}

main_jobs() {
    classify
    for model in models/*.tflite; do nnrun infer "$model" --threads 2 > /dev/null 2>&1; done
    nnrun validate models/*.tflite > /dev/null
    nnrun convert models/flex_lstm.tflite --target litert -o "$name/mended.tflite" > /dev/null
    nnrun validate "$name/mended.tflite" --target litert > /dev/null
    nnrun export models/waveform_lstm.tflite --cpu cortex-m4 -o "$name/board" > /dev/null
    nnrun export models/waveform_lstm.tflite --name net -o "$name/host" > /dev/null
    cc "$name/host/main.c" "$name/host/libnet.a" -lm -o "$name/check"
    "$name/check" > /dev/null
}

names_the_extra() {
    extra=$1
    shift
    nnrun infer models/waveform_lstm.tflite "$@" 2>&1 | grep --quiet --fixed-strings "[$extra]"
}

try() {
    name=$1
    python=$2
    origin=$3
    shift 3
    export NNRUN_CACHE_DIR="$scratch/$name/kernels"
    "$python" -m venv "$name"
    install "nnrun @ $origin" "$@"
    ls "$name"/lib/python3*/site-packages/nnrun/backends/cpu/loading/prebuilt/*.kernel > /dev/null
    test -f "$name"/lib/python3*/site-packages/nnrun/py.typed
    main_jobs
    names_the_extra plot --plot "$name/scores.png"
    names_the_extra gpu --backend opencl

    install "nnrun[gpu,plot,text] @ $origin" "$@"
    main_jobs
    classify --backend opencl --plot "$name/scores.png"
    test -s "$name/scores.png"
    "$name/bin/python" -c "import tokenizers"
    echo "$name: right answers on $("$name/bin/python" --version), $("$name/bin/pip" freeze | grep -i '^num' | xargs)"
}

oldest=$(sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",.*/\1==\2/p' source/pyproject.toml)
try wheel "${PYTHON:-python3}" "file://$(ls "$scratch"/dist/*.whl)"
try sdist "${PYTHON:-python3}" "file://$(ls "$scratch"/dist/*.tar.gz)" $oldest
try git "${NEWEST_PYTHON:-${PYTHON:-python3}}" "git+file://$scratch/source"
mkdir -p "$checkout/dist"
cp dist/* "$checkout/dist"

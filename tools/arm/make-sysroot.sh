#!/bin/sh
# Builds DIR/python: an emulated aarch64 Python 3.11 with nnrun's dependencies. Nothing is installed on the host.
# Needs Debian 12, pip, and either micromamba or QEMU=/path/to/qemu-aarch64 (version 10 or later).
set -eu
mkdir -p "${1:?usage: make-sysroot.sh DIR}"
root=$(cd "$1" && pwd)
python=${PYTHON:-python3}
scratch=$(mktemp -d "$root/scratch.XXXXXX")
chmod 755 "$scratch"
trap 'rm -rf "$scratch"' EXIT

# Debian's qemu 7.2 crashes LiteRT, and shows LLVM the host's CPU in place of the emulated one.
if [ -z "${QEMU:-}" ]; then
    rm -rf "$root/qemu"
    MAMBA_ROOT_PREFIX="$scratch/mamba" MAMBA_REGISTER_ENVS=false \
        micromamba create --quiet --yes --prefix "$root/qemu" --channel conda-forge qemu-execve-aarch64=10.2.2
    QEMU=$root/qemu/bin/qemu-execve-aarch64
fi

# apt, with a state of its own, takes this for an empty arm64 machine and downloads all that Python needs.
mkdir -p "$scratch/lists/partial" "$scratch/archives/partial"
touch "$scratch/status"
cat > "$scratch/apt.conf" <<END
#clear APT::Architectures;
#clear APT::Update;
APT::Architecture "arm64";
APT::Architectures { "arm64"; };
Dir::State "$scratch";
Dir::State::status "$scratch/status";
Dir::Cache "$scratch";
END
apt-get -c "$scratch/apt.conf" -qq update
apt-get -c "$scratch/apt.conf" -qq install --download-only --no-install-recommends python3.11 libstdc++6
for package in "$scratch"/archives/*.deb; do dpkg -x "$package" "$root"; done

"$python" -m pip install -qq --upgrade --no-compile --only-binary=:all: --python-version 3.11 \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
    --target "$root/usr/local/lib/python3.11/dist-packages" \
    click flatbuffers numba numpy platformdirs tflite pytest ai-edge-litert==2.4.1
"$python" -m compileall -qq -x /tests/ "$root/usr/lib/python3.11" "$root/usr/local/lib"

# With -0, sys.executable is this wrapper, so the compiler's child processes are emulated too.
cat > "$root/python" <<END
#!/bin/sh
export QEMU_CPU="\${QEMU_CPU:-cortex-a76}"
exec "$QEMU" -L "$root" -0 "$root/python" "$root/usr/bin/python3.11" "\$@"
END
chmod +x "$root/python"

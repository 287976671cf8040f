"""Builds C programs for the CPUs that `nnrun export` serves, and runs them: on this machine, or under QEMU.

Debian's packages: gcc-aarch64-linux-gnu, libc6-dev-arm64-cross, qemu-user, gcc-arm-none-eabi, libnewlib-arm-none-eabi
and qemu-system-arm.
"""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nnrun.backends.cpu.target import Target

# The vector table, and a reset handler that turns on the floating-point unit before the C library starts.
_START = """
void _start(void);
static void on_reset(void) {
    *(volatile unsigned long *)0xE000ED88 = 0xF00000;
    __asm volatile("dsb\\n isb");
    _start();
}
__attribute__((section(".vectors"), used)) static const struct { unsigned long stack; void (*reset)(void); }
    vectors = {%#x, on_reset};
"""


class Board(NamedTuple):
    compiler: Sequence[str]
    emulator: Sequence[str] = ()  # The program's name follows.
    start: str = ""  # C that a bare core needs.

    def build(self, folder: Path, *arguments: str | Path) -> None:
        """Links the folder's `program`."""
        if self.start:
            (folder / "start.c").write_text(self.start)
        _checked([*self.compiler, *["start.c"] * bool(self.start), *arguments, "-lm", "-o", "program"], folder)

    def run(self, folder: Path) -> str:
        """What it prints. It must succeed."""
        return _checked([*self.emulator, "./program"], folder)


def _checked(command: Sequence[str | Path], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise RuntimeError(f"{command[0]} exits {done.returncode}: {done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def _linux(emulated: str) -> Board:
    return Board(["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64", "-cpu", emulated])


def _bare(cpu: str, machine: str, vectors: int, code: int, stack: int) -> Board:
    places = f"-Wl,--section-start=.vectors={vectors:#x},-Ttext-segment={code:#x}"
    return Board(
        ["arm-none-eabi-gcc", f"-mcpu={cpu}", "-mthumb", "-mfloat-abi=hard", "--specs=rdimon.specs", places],
        ["qemu-system-arm", "-machine", machine, "-nographic", "-nic", "none", "-semihosting", "-kernel"],
        _START % stack,
    )


# QEMU lacks AVX-512, so that code runs only where this machine has it.
AVX512_CPUS = ["x86-64-v4", "icelake-server", "znver4"] if Target.host().has("avx512vbmi2") else []
BOARDS = {
    **dict.fromkeys(["host", "x86-64", "x86-64-v2", "x86-64-v3", *AVX512_CPUS], Board(["cc"])),
    **{cpu: _linux(cpu) for cpu in ("cortex-a53", "cortex-a72", "cortex-a76", "neoverse-n1")},
    "cortex-a55": _linux("cortex-a76"),  # QEMU lacks these, so a core with the same instructions stands in.
    **dict.fromkeys(["neoverse-n2", "neoverse-v1", "neoverse-v2"], _linux("max,sve=off")),
    "cortex-m4": _bare("cortex-m4", "mps2-an386", 0, 0x8000, 0x20400000),
    "cortex-m7": _bare("cortex-m7+nofp.dp", "mps2-an500", 0, 0x8000, 0x20400000),
    "cortex-m33": _bare("cortex-m33", "mps2-an505", 0x10000000, 0x10008000, 0x38200000),
    "cortex-m55": _bare("cortex-m55", "mps3-an547", 0, 0x21000000, 0x20080000),
}

"""The CPU that a schedule is lowered for, and that its kernels are compiled for."""

import enum
import functools
import os
import sys
from pathlib import Path

import llvmlite.binding as llvm

from nnrun.errors import InputError, UnsupportedError
from nnrun.records import frozen


class Architecture(enum.Enum):
    X86_64 = enum.auto()
    AARCH64 = enum.auto()
    CORTEX_M = enum.auto()

    @classmethod
    def of(cls, triple: str) -> "Architecture":
        name = triple.partition("-")[0]
        if name not in _ARCHITECTURES:
            raise UnsupportedError(
                f"nnrun has no kernels for the architecture {name}, only for x86_64 and aarch64. "
                "Choose the reference backend."
            )
        return _ARCHITECTURES[name]


_ARCHITECTURES = {
    "x86_64": Architecture.X86_64,
    **dict.fromkeys(("aarch64", "arm64"), Architecture.AARCH64),
    **dict.fromkeys(("thumbv7em", "thumbv8m.main", "thumbv8.1m.main"), Architecture.CORTEX_M),
}
_X86 = "x86_64-unknown-linux-gnu"
_AARCH64 = "aarch64-unknown-linux-gnu"
_BARE = "-unknown-none-eabihf"  # Without the vendor, LLVM misses the last part and passes floats in integer registers.
_AVX2 = "+avx +avx2 +f16c +fma"
_AVX512 = f"{_AVX2} +avx512f +avx512bw"
_SINGLE_PRECISION = "+dsp -fp64 -slowfpvfmx"  # Parts with and without a double-precision unit share a core's name.
_NAMED = {
    "x86-64": (_X86, ""),
    "x86-64-v2": (_X86, ""),
    "x86-64-v3": (_X86, _AVX2),
    "x86-64-v4": (_X86, _AVX512),
    "haswell": (_X86, _AVX2),
    "icelake-server": (_X86, f"{_AVX512} +avx512vnni"),
    "znver4": (_X86, f"{_AVX512} +avx512vnni"),
    "cortex-a53": (_AARCH64, "-sve"),
    "cortex-a55": (_AARCH64, "+dotprod -sve"),
    "cortex-a72": (_AARCH64, "-sve"),
    "cortex-a76": (_AARCH64, "+dotprod -sve"),
    "neoverse-n1": (_AARCH64, "+dotprod -sve"),
    "neoverse-n2": (_AARCH64, "+dotprod +i8mm -sve"),
    "neoverse-v1": (_AARCH64, "+dotprod +i8mm -sve"),
    "neoverse-v2": (_AARCH64, "+dotprod +i8mm -sve"),
    "cortex-m4": ("thumbv7em" + _BARE, _SINGLE_PRECISION),
    "cortex-m7": ("thumbv7em" + _BARE, _SINGLE_PRECISION),
    "cortex-m33": ("thumbv8m.main" + _BARE, _SINGLE_PRECISION),
    "cortex-m55": ("thumbv8.1m.main" + _BARE, f"{_SINGLE_PRECISION} +mve +mve.fp"),
}
CPUS = "host", *_NAMED


@frozen()
class Target:
    triple: str
    cpu: str
    features: tuple[str, ...]  # In LLVM's spelling: "+avx2", "-sve".
    check_bounds: bool = False  # Whether kernels trap on an index outside an operand.
    compact: bool = False  # Whether memory comes before speed. Tests set it on any CPU.

    def __post_init__(self) -> None:
        Architecture.of(self.triple)

    @staticmethod
    @functools.cache
    def host() -> "Target":
        """This machine, less the LLVM features that NNRUN_DISABLE_FEATURES lists."""
        llvm.initialize_native_target()
        triple = llvm.get_process_triple()
        is_aarch64 = Architecture.of(triple) is Architecture.AARCH64
        found = {} if is_aarch64 and sys.platform != "linux" else dict(llvm.get_host_cpu_features())
        # A name disables its whole family: "avx512" takes avx512f and avx512vnni with it.
        disabled = tuple(filter(None, os.environ.get("NNRUN_DISABLE_FEATURES", "").split(",")))
        if is_aarch64:
            # LLVM overlooks these extensions on some cores that have them.
            cpuinfo = Path("/proc/cpuinfo")
            listed = cpuinfo.read_text().split() if cpuinfo.exists() else []
            found["dotprod"] = "asimddp" in listed or sys.platform == "darwin"
            found["i8mm"] = "i8mm" in listed
            # Tiles have a fixed width, and LLVM has miscompiled int8 sums for SVE.
            found |= {"sve": False, "sme": False}
            disabled += ("sve", "sme")
        features = [
            ("+" if present and not name.startswith(disabled) else "-") + name for name, present in found.items()
        ]
        return Target(
            triple, llvm.get_host_cpu_name(), tuple(sorted(features)), bool(os.environ.get("NNRUN_CHECK_BOUNDS"))
        )

    @staticmethod
    def named(name: str) -> "Target":
        if name not in CPUS:
            raise InputError(f"There is no CPU {name!r}. The choices are {', '.join(CPUS)}.")
        if name == "host":
            return Target.host()
        triple, features = _NAMED[name]
        return Target(triple, name, tuple(features.split()), compact=Architecture.of(triple) is Architecture.CORTEX_M)

    @functools.cached_property
    def is_aarch64(self) -> bool:
        return Architecture.of(self.triple) is Architecture.AARCH64

    @functools.cached_property
    def is_cortex_m(self) -> bool:
        return Architecture.of(self.triple) is Architecture.CORTEX_M

    @property
    def address_bits(self) -> int:
        return 32 if self.is_cortex_m else 64

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features

    @functools.cached_property
    def lanes(self) -> int:
        """Floats in a vector register."""
        if self.is_cortex_m and not self.has("mve"):
            return 1
        if self.has("avx512f"):
            return 16
        return 8 if self.has("avx") else 4

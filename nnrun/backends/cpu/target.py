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

    @classmethod
    def of(cls, triple: str) -> "Architecture":
        name = triple.partition("-")[0]
        if name not in _ARCHITECTURES:
            raise UnsupportedError(
                f"nnrun has no kernels for the architecture {name}, only for x86_64 and aarch64. "
                "Choose the reference backend."
            )
        return _ARCHITECTURES[name]


_ARCHITECTURES = {"x86_64": Architecture.X86_64, "aarch64": Architecture.AARCH64, "arm64": Architecture.AARCH64}
_ARM = "aarch64-unknown-linux-gnu"
_X86 = "x86_64-unknown-linux-gnu"
_AVX2 = "avx", "avx2", "f16c", "fma"
_AVX512 = *_AVX2, "avx512f", "avx512bw", "avx512vnni"
_NAMED = {
    "cortex-a53": (_ARM, ()),
    "cortex-a76": (_ARM, ("dotprod",)),
    "neoverse-v1": (_ARM, ("dotprod", "i8mm")),
    "haswell": (_X86, _AVX2),
    "icelake-server": (_X86, _AVX512),
    "znver4": (_X86, _AVX512),
}


@frozen()
class Target:
    triple: str
    cpu: str
    features: tuple[str, ...]  # In LLVM's spelling: "+avx2", "-sve".
    check_bounds: bool = False  # Whether kernels trap on an index outside an operand.

    def __post_init__(self) -> None:
        Architecture.of(self.triple)

    @staticmethod
    @functools.cache
    def host() -> "Target":
        """This machine, less the LLVM features that NNRUN_DISABLE_FEATURES lists."""
        llvm.initialize_native_target()
        triple = llvm.get_process_triple()
        is_arm = Architecture.of(triple) is Architecture.AARCH64
        found = {} if is_arm and sys.platform != "linux" else dict(llvm.get_host_cpu_features())
        # A name disables its whole family: "avx512" takes avx512f and avx512vnni with it.
        disabled = tuple(filter(None, os.environ.get("NNRUN_DISABLE_FEATURES", "").split(",")))
        if is_arm:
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
        if name not in _NAMED:
            raise InputError(f"There is no CPU {name!r}. The choices are {', '.join(_NAMED)}.")
        triple, features = _NAMED[name]
        return Target(triple, name, (*(f"+{feature}" for feature in features), *(["-sve"] if triple == _ARM else [])))

    @functools.cached_property
    def is_arm(self) -> bool:
        return Architecture.of(self.triple) is Architecture.AARCH64

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features

    @functools.cached_property
    def lanes(self) -> int:
        """Floats in a vector register."""
        if self.has("avx512f"):
            return 16
        return 8 if self.has("avx") else 4

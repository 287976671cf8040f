"""The CPU that kernels are compiled for."""

import functools
import os
import platform
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm

PANEL = 16  # Columns in a panel of packed weights: a cache line of floats, on every CPU.


@dataclass(frozen=True)
class Cpu:
    triple: str
    name: str
    features: frozenset[str]  # In LLVM's spelling: "+avx2", "-sve".

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @functools.cached_property
    def lanes(self) -> int:
        """Floats in a vector register."""
        return 16 if self.has("avx512f") else 8 if self.has("avx") else 4

    @property
    def feature_string(self) -> str:
        # LLVM keeps to 256 bits on Intel's AVX-512 cores unless it is told otherwise.
        return ",".join([*sorted(self.features), *["-prefer-256-bit"] * self.has("avx512f")])

    def target_machine(self) -> llvm.TargetMachine:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.name, self.feature_string, opt=3, reloc="default" if self.is_arm else "static", jit=True
        )


@functools.cache
def host() -> Cpu:
    """This machine, less the LLVM features that NNRUN_DISABLE_FEATURES lists."""
    llvm.initialize_native_target()
    found = dict(llvm.get_host_cpu_features()) if platform.system() == "Linux" or _is_x86() else {}
    disabled = set(filter(None, os.environ.get("NNRUN_DISABLE_FEATURES", "").split(",")))
    if not _is_x86():
        # LLVM overlooks the dot-product extension on some cores that have it.
        cpuinfo = Path("/proc/cpuinfo")
        found["dotprod"] = "asimddp" in cpuinfo.read_text() if cpuinfo.exists() else platform.system() == "Darwin"
        # Tiles have a fixed width, and LLVM has miscompiled int8 sums for SVE.
        disabled |= {"sve", "sme"}
    # A name disables its whole family: "avx512" takes avx512f and avx512vnni with it.
    features = {
        ("+" if present and not name.startswith(tuple(disabled)) else "-") + name for name, present in found.items()
    }
    if not _is_x86():
        features |= {"-sve", "-sme"}
    return Cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), frozenset(features))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_x86() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")

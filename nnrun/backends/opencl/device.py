"""Finds OpenCL devices, and keeps what all sessions on one share: its context, kernels and constants."""

import contextlib
import functools
import hashlib
import os
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyopencl as cl

from nnrun.backends.opencl.limits import Limits
from nnrun.backends.opencl.rounding import floor_power
from nnrun.errors import InputError, RunError
from nnrun.graph import Array

LARGEST_GROUP = 256  # Larger ones leave each work-item too few registers.
KERNELS_KEPT = 2048
_OUT_OF_MEMORY = {
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
}
_LOG_CHARACTERS = 400
_SHORTEST_MODEL_NUMBER = 3  # So that "640" names an Adreno, and "1" does not name an H100.
_OPENING = threading.Lock()


@dataclass(eq=False)
class Weights:
    """A constant on the device. It goes with the last program that reads it."""

    buffer: cl.Buffer


class Device:
    """Any number of threads may share it."""

    def __init__(self, handle: cl.Device) -> None:
        self.handle = handle
        self.name: str = handle.name.strip()
        self.process = os.getpid()
        with self.explaining():
            self.context = cl.Context([handle])
            self.limits = _limits_of(handle)
        self._built: dict[str, tuple[cl.Program, str]] = {}  # By a kernel's source.
        self._weights: weakref.WeakValueDictionary[bytes, Weights] = weakref.WeakValueDictionary()
        self._building = threading.Lock()

    def require_own_process(self) -> None:
        if os.getpid() != self.process:
            raise RunError('OpenCL does not survive a fork. Start processes with the "spawn" method.')

    def failure(self, error: cl.Error) -> RunError:
        if error.code in _OUT_OF_MEMORY:
            return RunError(f"{self.name} has too little memory for the model. Use smaller inputs, or the CPU.")
        return RunError(f"{self.name} failed: {error}. The CPU backend does not need it.")

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        self.require_own_process()
        try:
            yield
        except cl.Error as error:
            raise self.failure(error) from None

    def allocate(self, size: int, flags: int = cl.mem_flags.READ_WRITE) -> cl.Buffer:
        return cl.Buffer(self.context, flags, max(size, 1))

    def holding(self, array: Array, flags: int = cl.mem_flags.READ_ONLY) -> cl.Buffer:
        return cl.Buffer(self.context, flags | cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def weights(self, array: Array) -> Weights:
        """Equal constants are held once, whichever plans and models have them."""
        digest = hashlib.sha256(array.data).digest()
        return self._weights.get(digest) or self._weights.setdefault(digest, Weights(self.holding(array)))

    def build(self, preamble: str, kernels: Sequence[str]) -> list[tuple[cl.Program, str]]:
        """A program and a name for each kernel, whose source calls it NAME. New ones are built together."""
        with self._building:
            if len(self._built) > KERNELS_KEPT:
                self._built.clear()
            missing = [source for source in dict.fromkeys(kernels) if preamble + source not in self._built]
            names = {source: f"launch{number}" for number, source in enumerate(missing)}
            if names:
                program = self._program(preamble + "".join(x.replace("NAME", name, 1) for x, name in names.items()))
                self._built |= {preamble + source: (program, name) for source, name in names.items()}
            return [self._built[preamble + source] for source in kernels]

    def _program(self, source: str) -> cl.Program:
        options = ["-cl-std=CL1.2", "-w"]
        if self.limits.divides_exactly:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        # NVIDIA's compiler has a remark on every kernel. This warning does not even say what.
        warnings.filterwarnings("ignore", "Non-empty compiler output", cl.CompilerWarning)
        try:
            return cl.Program(self.context, source).build(options)
        except cl.Error as error:
            if error.code != cl.status_code.BUILD_PROGRAM_FAILURE:
                raise
            complaints = [line.strip() for line in str(error).splitlines() if "error" in line] or [str(error)]
            raise RunError(
                f"The driver of {self.name} could not build the model's kernels: {complaints[0][:_LOG_CHARACTERS]}. "
                "The CPU backend does not need them."
            ) from None

    def largest_group(self, program: cl.Program, name: str) -> int:
        """A kernel that needs many registers may take fewer work-items than the device does."""
        return cl.Kernel(program, name).get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.handle)


def _limits_of(handle: cl.Device) -> Limits:
    most_items = min(LARGEST_GROUP, handle.max_work_group_size, handle.max_work_item_sizes[0])
    is_nvidia = "cl_nv_device_attribute_query" in handle.extensions
    return Limits(
        group_size=floor_power(most_items),
        compute_units=handle.max_compute_units,
        local_bytes=handle.local_mem_size,
        argument_bytes=handle.max_parameter_size,
        memory_bytes=handle.max_mem_alloc_size,
        group_registers=handle.registers_per_block_nv if is_nvidia else 0,
        has_hardware_barriers=bool(handle.type & cl.device_type.GPU),
        has_accurate_native_division=is_nvidia,
        has_doubles="cl_khr_fp64" in handle.extensions,
        has_fma=bool(handle.single_fp_config & cl.device_fp_config.FMA),
        divides_exactly=bool(handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
    )


def handles() -> list[cl.Device]:
    """Every device, in the order of its number."""
    found = []
    with contextlib.suppress(cl.Error):  # That is how the loader says that there is no driver.
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                found += platform.get_devices()
    return found


def choose(devices: Sequence[cl.Device], choice: int | str | None) -> cl.Device:
    """By number or by a part of its name. By default the first GPU, or else the first device."""
    if not devices:
        raise RunError(
            "No OpenCL device was found. Install the GPU's OpenCL driver, or Debian's pocl-opencl-icd to try the "
            "backend on the CPU."
        )
    if choice is None:
        return next((device for device in devices if device.type & cl.device_type.GPU), devices[0])
    wanted = str(choice).strip().casefold()
    names = [device.name.strip() for device in devices]
    numbers = range(len(devices))
    by_name = [number for number in numbers if wanted and wanted in names[number].casefold()]
    is_number = not isinstance(choice, str) or (wanted.isdecimal() and len(wanted) < _SHORTEST_MODEL_NUMBER)
    matches = [number for number in numbers if str(number) == wanted] if is_number else by_name
    if len({names[number] for number in matches}) == 1:
        return devices[matches[0]]
    listed = "; ".join(f"{number}: {name}" for number, name in enumerate(names))
    problem = "Several OpenCL devices match" if matches else "No OpenCL device matches"
    raise InputError(f"{problem} {choice!r}. The devices are {listed}.")


_device_of = functools.cache(Device)


def open_device(choice: int | str | None) -> Device:
    with _OPENING:
        return _device_of(choose(handles(), choice))

"""How a user wants a model run."""

from nnrun.backends.catalogue import BACKENDS, BackendName
from nnrun.errors import InputError
from nnrun.records import frozen


@frozen()
class Settings:
    backend: BackendName = "native"
    threads: int = 1
    dim_correction: bool = True

    def __post_init__(self) -> None:
        if self.backend not in list(BACKENDS):
            raise InputError(f"The backend is {' or '.join(map(repr, BACKENDS))}, not {self.backend!r}.")
        if not isinstance(self.threads, int) or self.threads < 1:
            raise InputError(f"The number of threads is 1 or more, not {self.threads!r}.")

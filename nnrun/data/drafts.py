"""Files that appear under their names whole and together, or not at all."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from nnrun.data.storage import scratch_file
from nnrun.errors import InputError


class _Draft(NamedTuple):
    path: Path  # As the user wrote it.
    target: Path
    new: Path
    old: Path


class Drafts:
    """The files take their names when the `with` block ends without an exception. Links and permissions are kept."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []

    def __enter__(self) -> "Drafts":
        return self

    @contextlib.contextmanager
    def file(self, path: Path) -> Iterator[BinaryIO]:
        require_writable(path)
        target = Path(os.path.realpath(path))
        stem = f".{target.name[:50]}.{os.urandom(4).hex()}"
        draft = _Draft(path, target, target.with_name(f"{stem}.part"), target.with_name(f"{stem}.old"))
        self._drafts.append(draft)
        with reporting_failure(path), open(draft.new, "xb") as file:
            if target.exists():
                draft.new.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._publish()
        finally:
            for path in (path for draft in self._drafts for path in (draft.new, draft.old)):
                with contextlib.suppress(OSError):
                    path.unlink()

    def _publish(self) -> None:
        begun = []
        try:
            for draft in self._drafts:
                with reporting_failure(draft.path):
                    draft.new.stat()  # From here on, a draft that is gone has taken its name.
                    begun.append(draft)
                    _set_aside(draft)
                    draft.new.replace(draft.target)
        except BaseException:
            for draft in begun:
                if draft.old.exists():
                    draft.old.replace(draft.target)
                elif not draft.new.exists():
                    draft.target.unlink(missing_ok=True)
            raise


def _set_aside(draft: _Draft) -> None:
    """So that it can come back. With a link its name is never vacant, but some file systems have no links."""
    if draft.target.exists():
        try:
            os.link(draft.target, draft.old)
        except OSError:
            draft.target.replace(draft.old)


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    with Drafts() as drafts, drafts.file(path) as file:
        yield file


def require_writable(path: Path) -> None:
    with reporting_failure(path):
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        with scratch_file(Path(os.path.realpath(path)).parent):
            pass


@contextlib.contextmanager
def reporting_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None

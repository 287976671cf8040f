import pytest

from nnrun.data import ReadOptions, read_input
from nnrun.graph import ABSENT


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes under a file name, and reads the file as an input."""

    def save_and_read(name, content, like=ABSENT, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_input(str(path), like, ReadOptions(**options))

    return save_and_read

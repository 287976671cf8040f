"""Runs every `sh` and `python` block of the manual. A `text` block holds lines that the one before it prints."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.harness import run
from tests.samples import ROOT

pytestmark = pytest.mark.long
PUBLIC_PAGE = ROOT / "docs" / "public-models.md"
PUBLIC_FILES = os.environ.get("NNRUN_PUBLIC_FILES")  # A folder with the files that that page names, at any depth.
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text())]


def run_page(page, folder):
    (folder / "models").symlink_to(ROOT / "models")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for language, text in BLOCK.findall(page.read_text()):
        if language == "text":
            for line in text.splitlines():
                assert line in printed
        elif language in ("sh", "python"):
            (folder / "snippet").write_text(text)
            command = ["bash", "-eo", "pipefail"] if language == "sh" else [sys.executable]
            result = subprocess.run([*command, "snippet"], cwd=folder, env=environment, capture_output=True, text=True)
            assert result.returncode == 0, text + result.stderr
            printed = result.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if page != PUBLIC_PAGE], ids=lambda page: page.name)
def test_page(page, tmp_path):
    if re.search("^cc ", page.read_text(), re.MULTILINE) and not shutil.which("cc"):
        pytest.skip("It needs a C compiler.")
    if "import ai_edge_quantizer" in page.read_text() and not os.environ.get("NNRUN_TEST_QUANTISER"):
        pytest.skip("`make test-quantiser` runs it.")
    run_page(page, tmp_path)


def test_the_guide_for_developers_quotes_real_code():
    excerpts = re.findall(r"`(\S+\.py)`:\n\n +```py\n(.*?) +```", (ROOT / "docs/developing.md").read_text(), re.DOTALL)
    assert excerpts
    for path, code in excerpts:
        assert textwrap.dedent(code) in (ROOT / path).read_text()


@pytest.mark.skipif(not PUBLIC_FILES, reason="NNRUN_PUBLIC_FILES is not set.")
def test_recipes_for_public_models(tmp_path):
    import soundfile

    for name in "mnist_lstm_f32.tflite", "sample7.png", "dtln_1.tflite", "dtln_2.tflite", "noisy_16k.wav":
        (tmp_path / name).symlink_to(next(Path(PUBLIC_FILES).resolve().rglob(name)))
    run_page(PUBLIC_PAGE, tmp_path)

    litert, state = Interpreter(str(tmp_path / "dtln_1.tflite")), np.zeros((1, 2, 128, 2), np.float32)
    for frame, mask in zip(np.load(tmp_path / "magnitudes.npy"), np.load(tmp_path / "masks.npy"), strict=True):
        ((expected, state),) = run(litert, [[frame.astype(np.float32)[None, None], state]])
        np.testing.assert_allclose(mask, expected[0], atol=1e-4)
    noisy, clean = (soundfile.read(tmp_path / name)[0] for name in ("noisy_16k.wav", "clean.wav"))
    assert np.corrcoef(noisy, clean)[0, 1] > 0.5
    assert clean.std() < noisy.std()

from tests.samples import ROOT
from tools.operator_table import page


def test_the_committed_page_is_current():
    assert (ROOT / "docs/operators.md").read_text() == page(), "Run `make docs`."

from tests.support import ROOT
from tools.layer_reference import reference


def test_the_reference_is_current():
    page = ROOT / "docs" / "layers.md"
    assert page.read_text(encoding="utf-8") == reference(), "run `make layer-reference`"

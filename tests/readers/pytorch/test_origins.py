"""A finding on a PyTorch model stands in the user's code, and is in the user's words."""

import pytest

from tests.support.python_models import HEAD, findings, marks, net, slipped, sound

pytestmark = pytest.mark.frameworks


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def first(text, *options):
    return next(each for each in findings(text, *options) if each["severity"] == "error")


def test_it_marks_the_call_that_fails_and_the_argument_at_fault():
    found = first(text := slipped("vgg", "28, 28]", "32, 32]"))
    assert found["message"] == "`classifier.1` takes 1568 features, but 2048 come in"
    assert marks(text) == {"32 * 7 * 7": "declared here", "self.classifier(self.features(x))": ""}
    assert "height and width: 32 (input) -> 16 (`features.5`) -> 8 (`features.9`)" in found["notes"]
    assert found["help"] == "write `nn.Linear(32 * 8 * 8, 64)`\nor give it images of 28 to 31"


def test_an_argument_is_followed_out_of_a_helper():
    marked = marks(slipped("unet", "double(16, 32)", "double(24, 32)"))
    assert marked["nn.Conv2d(a, b, 3, padding=1)"] == "declared here"
    assert marked["24"] == "its `in_channels` comes from here"


def test_an_operator_goes_by_its_sign_and_its_module():
    text = slipped("resnet", "stride=1, padding=1", "stride=1")
    assert first(text)["message"] == "`+=` in `blocks.0` cannot add height 30 and height 32"
    assert marks(text)["out += self.shortcut(x)"] == ""


def test_a_layer_that_no_code_of_the_users_calls_stands_where_it_is_built():
    text = slipped("dcgan", "BatchNorm2d(width * 2)", "BatchNorm2d(width * 3)")
    assert first(text)["message"] == "`model[4]` takes 24 channels, but 16 come in"
    assert marks(text)["nn.BatchNorm2d(width * 3)"] == ""


def test_a_librarys_layer_stands_at_the_users_call_of_it():
    layer = "nn.TransformerEncoderLayer(8, 2, batch_first=True)"
    assert marks(f"{HEAD}# convspec:\n#   input: [1, 4, 6]\ndef build():\n    return {layer}\n") == {layer: ""}


def test_a_parameter_is_named_and_its_line_marked():
    found = first(text := slipped("vit", "32, 32]", "48, 48]"))
    assert found["message"] == "`+`: [2, 144, 48] does not fit `positions`, which is [64, 48]"
    assert marks(text)["nn.Parameter(torch.zeros(8 * 8, 48))"] == "declared here"
    assert found["fixes"][-1]["message"] == "give it images of 32 to 35"


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("assert x.shape[2] % 4 == 0, 'no'", "`assert x.shape[2] % 4 == 0` fails, since `x.shape[2]` is 25: no"),
        ("if x.size(2) % 4:\n    raise ValueError('no')", "`forward` raises ValueError, since `x.size(2)` is 25: no"),
        ("x = einops.rearrange(x, 'b c (h i) -> b c h i', i=4)", "can't divide axis of length 25 in chunks of 4"),
    ],
)
def test_an_exception_gets_the_trail_and_the_sizes_that_work(check, message):
    found = first(
        "import einops\n" + net([1, 1, 50], "self.pool = nn.MaxPool1d(2)", f"x = self.pool(x)\n{check}\nreturn x")
    )
    assert found["message"].endswith(message)
    assert found["file"] == "model.py"
    assert "length: 50 (input) -> 25 (`pool`)" in found["notes"]
    assert "give it a length of 49 or 56" in [fix["message"] for fix in found["fixes"]]


def test_a_batch_of_one_in_training_is_not_blamed_on_a_layer():
    layers = "self.whole = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.BatchNorm2d(3))"
    found = first(net([1, 3, 8, 8], layers, "return self.whole(x)"), "--training")
    assert found["help"].startswith("give it a batch of 2 or more")
    assert not found["fixes"]


def test_sides_that_work_only_together_are_given_a_claim_that_is_proved():
    text = slipped("vgg", "[2, 1, 28, 28]", "[N, 1, H, W]")
    claim = "sizes: {H: {min: 28, max: 31}, W: {min: 28, max: 31}}"
    (limit,) = (each for each in findings(text) if each["rule"] == "undeclared-size-limit")
    assert limit["help"].endswith(f"`{claim}`")
    rules = {each["rule"] for each in findings(text.replace("class ", f"#   {claim}\nclass "))}
    assert rules <= {"unread-input"}


def test_no_finding_speaks_of_a_spec():
    unused = sound("unet").replace("        return self.head(x)", "        self.pool(x)\n        return self.head(x)")
    for text in (unused.replace("64, 64]", "H, W]"), sound("autoencoder")):
        said = " ".join(f"{each['message']} {each['notes']} {each['help']}" for each in findings(text))
        assert said
        assert not [word for word in ("--set", "`from`", "pool_", "concat`", "`upsample`", "kernel:") if word in said]

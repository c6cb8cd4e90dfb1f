"""In Python a fix is Python, and PyTorch runs what `--fix` leaves."""

from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.python_models import findings, fixed, marks, net, output_in_pytorch, slipped, sound

pytestmark = pytest.mark.frameworks


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "meant", "typed"),
    [
        ("lenet", "Linear(16 * 5 * 5", "Linear(16 * 4 * 4"),
        ("lenet", "view(-1, 16 * 5 * 5)", "view(-1, 8 * 5 * 5)"),  # it runs, by spilling into the batch
        ("lenet", "MaxPool2d(2, 2)", "MaxPool2d(2, 1)"),
        ("vgg", "out_channels=32, kernel_size=3", "out_channels=32, kernel_size=4"),
        ("vgg", "nn.Flatten(), ", ""),
        ("vgg", "BatchNorm2d(32)", "BatchNorm1d(32)"),
        ("unet", "double(16 + 16, 16)", "double(16 + 8, 16)"),
        ("unet", "second], dim=1)", "second])"),
        ("resnet", "outputs, 1, stride=stride)", "outputs, 1)"),
        ("resnet", "Block(32, 64, 2)", "Block(16, 64, 2)"),
        ("resnet", "flatten(1)", "flatten()"),
        ("dcgan", "width * 2, width, 4, 2, 1", "width * 2, width, 4, 2, 2"),
        ("autoencoder", "1, 3, stride=2, padding=1, output_padding=1)", "1, 3, stride=2, padding=1)"),
        ("autoencoder", "Linear(24, 16 * 8 * 8)", "Linear(24, 16 * 7 * 7)"),
        ("rhythm", "GRU(32,", "GRU(16,"),
        ("rhythm", "kernel_size=5, padding=2", "kernel_size=5, padding=4"),
        ("video", "16 * 2 * 4 * 4", "16 * 2 * 8 * 8"),
        ("vit", "Linear(96, 48)", "Linear(96, 47)"),
        ("vit", "LayerNorm(48)", "LayerNorm(24)"),
        ("pyramid", "3, padding=1, groups", "3, groups"),
        ("pyramid", "PixelShuffle(2)", "PixelShuffle(1)"),
        ("pyramid", "7, 2, 3", "7, 1, 3"),  # half the input would give the expected output too
        ("lenet", "Conv2d(3, 6", "Conv1d(3, 6"),
    ],
)
def test_the_first_fix_undoes_the_slip(name, meant, typed):
    with pytest.raises((RuntimeError, ValueError, AssertionError)):
        assert output_in_pytorch(slipped(name, meant, typed)) == output_in_pytorch(sound(name))
    found = fixed(slipped(name, meant, typed))
    assert found.replace("groups=32, padding=1", "padding=1, groups=32") == sound(name)  # a keyword is added last


def test_a_size_that_stands_twice_changes_in_both_places():
    text = slipped("lenet", "32, 32]", "28, 28]")
    assert fixed(text) == text.replace("16 * 5 * 5", "16 * 4 * 4")


def test_only_the_edited_spans_change():
    text = slipped(
        "vgg", "nn.Sequential(nn.Flatten(), nn.Linear(32 * 7 * 7, 64), ", "nn.Sequential(\n            LINEAR,"
    )
    text = text.replace("LINEAR", "nn.Linear(32 * 7 * 7, 64)").replace("Digits", "Ziffern_größe")
    text = "\ufeff" + text.replace("nn.BatchNorm2d(16)", 'nn.Identity("é😀"), nn.BatchNorm2d(8)')
    text = text.replace("    ", "\t").replace("\n", "\r\n")
    wanted = text.replace("Norm2d(8)", "Norm2d(16)").replace("\tnn.Linear(32", "\tnn.Flatten(),\r\n\t\t\tnn.Linear(32")
    assert fixed(text) == wanted


def test_a_fix_reaches_an_imported_file_and_diff_changes_nothing():
    Path("parts.py").write_text(parts := "from torch import nn\n\n\ndef head():\n    return nn.Linear(8 * 3, 2)\n")
    Path("model.py").write_text(
        "import parts\n" + net([1, 8, 4], "self.head = parts.head()", "return self.head(x.flatten(1))")
    )
    assert "+++ b/parts.py" in run("check", "model.py", "--diff")[1]
    assert Path("parts.py").read_text() == parts
    assert run("check", "model.py", "--fix")[0] == 0
    assert Path("parts.py").read_text() == parts.replace("8 * 3", "8 * 4")


def test_the_upsampled_branch_is_resized_to_the_skip():
    text = fixed(sound("unet").replace("64, 64]", "51, 51]"))
    for branch, skip in (("self.up2(x)", "second"), ("self.up1(x)", "first")):
        assert f"[nn.functional.interpolate({branch}, size={skip}.shape[2:]), {skip}]" in text
    assert output_in_pytorch(text) == [1, 2, 51, 51]


def test_an_interpolation_is_given_the_size_in_place_of_its_factor():
    text = sound("pyramid").replace("#   expect: [1, 3, 64, 64]\n", "").replace("64, 64]", "50, 50]")
    text = text.replace("self.lateral(x) + top", "skip + F.interpolate(top, scale_factor=2)")
    text = text.replace(
        "F.interpolate(self.depthwise(self.down(x)), scale_factor=2)", "self.down(x); skip = self.lateral(x)"
    )
    assert fixed(text) == text.replace("scale_factor=2", "size=skip.shape[2:]")


@pytest.mark.parametrize(
    ("layers", "advice"),
    [
        (
            "n = 20\nself.body = nn.Sequential(nn.Flatten(), nn.Linear(n, 2))",
            "build `body.1` with `in_features=32`; line 12 now gives it `n`",
        ),
        (
            "self.body = nn.Sequential(*(nn.Conv1d(4, 6, 1) for _ in range(2)))",
            "build `body.1` with `in_channels=6`; line 11 is for other layers too",
        ),
    ],
)
def test_a_value_from_a_variable_or_a_loop_gets_advice_and_no_edit(layers, advice):
    text = net([1, 4, 8], layers, "return self.body(x)")
    assert findings(text)[0]["fixes"][0] == {"message": advice, "edits": []}
    assert fixed(text) == text


def test_a_view_that_is_made_for_one_batch_takes_it_from_the_tensor():
    for sizes in ("8, -1", "8, 32"):
        text = net([4, 2, 4, 4], "self.fc = nn.Linear(32, 2)", f"return self.fc(x.view({sizes}))")
        assert fixed(text) == text.replace("view(8", "view(x.size(0)")


@pytest.mark.parametrize(
    ("input", "advice"),
    [
        ([2, 28, 28, 1], "give it [2, 1, 28, 28], with the channels first, as `x.permute(0, 3, 1, 2)` puts them"),
        ([2, 28, 28], "give it [2, 1, 28, 28], with an axis of channels, as `x.unsqueeze(1)` adds"),
    ],
)
def test_an_input_in_another_layout_is_not_blamed_on_the_first_layer(input, advice):
    (error,) = (each for each in findings(slipped("vgg", "[2, 1, 28, 28]", str(input))) if each["severity"] == "error")
    assert error["fixes"] == [{"message": advice, "edits": []}]


def test_a_warning_about_an_option_stands_at_the_option_and_has_an_edit():
    text = net([1, 3, 8, 8], "self.mix = nn.Conv2d(3, 3, 1, padding=(1, 1))", "return self.mix(x)")
    assert marks(text) == {"(1, 1)": ""}
    assert fixed(text) == text
    assert fixed(text, "--strict") == text.replace("(1, 1)", "(0, 0)")


# A `view` that runs only by a fluke


def test_a_view_that_only_some_batches_fill_is_an_error():
    text = slipped("lenet", "[4, 3, 32, 32]", "[N, 3, 28, 28]")
    assert output_in_pytorch(text, [25, 3, 28, 28]) == [16, 10]
    (error,) = findings(text)
    assert (error["severity"], error["fixes"][-1]["message"]) == ("error", "give it images of 32 to 35")
    assert output_in_pytorch(fixed(text), [3, 3, 28, 28]) == [3, 10]


def test_a_view_that_always_spills_is_a_warning_with_the_same_fixes():
    text = slipped("lenet", "32, 32]", "52, 52]")
    assert output_in_pytorch(text) == [16, 10]
    (warning,) = findings(text)
    assert (warning["rule"], warning["fixes"][-1]["message"]) == ("batch-changed", "give it images of 32 to 35")
    assert output_in_pytorch(fixed(text, "--strict")) == [4, 10]


@pytest.mark.parametrize(
    ("forward", "mended"),
    [
        ("x.view(x.size(0), 8)", "F.adaptive_avg_pool2d(x, 1).view(x.size(0), 8)"),
        ("x.permute(0, 2, 3, 1).view(x.size(0), -1)", "x.permute(0, 2, 3, 1).reshape(x.size(0), -1)"),
    ],
)
def test_a_view_that_runs_only_on_a_single_position_is_an_error(forward, mended):
    text = net("[N, 3, H, W]", "self.conv = nn.Conv2d(3, 8, 3, 2, 1)", f"x = self.conv(x)\nreturn {forward}")
    assert output_in_pytorch(text, [2, 3, 2, 2]) == [2, 8]
    assert [each["severity"] for each in findings(text)] == ["error"]
    assert fixed(text) == text.replace(forward, mended)
    assert output_in_pytorch(text.replace(forward, mended), [2, 3, 20, 20])[0] == 2


@pytest.mark.parametrize("layer", ["nn.Conv2d(3, 8, 1)", "nn.Conv2d(3, 8, 3)", "nn.Conv2d(3, 8, 31, 32, 15)"])
def test_a_network_that_is_made_for_small_inputs_is_no_error(layer):
    text = net("[N, 3, H, W]", f"self.conv = {layer}", "return self.conv(x).view(x.size(0), 8)")
    assert "error" not in {each["severity"] for each in findings(text)}


def test_a_fix_is_given_although_the_rest_of_the_model_cannot_be_checked():
    forward = "y = self.fc(x.flatten(1))\nreturn torch.from_numpy(y.detach().numpy())"
    text = net([1, 4, 6], "self.fc = nn.Linear(4 * 5, 2)", forward)
    assert any("a later part of the model cannot be checked" in note for note in findings(text)[0]["notes"])
    assert fixed(text) == text.replace("4 * 5", "4 * 6")


def test_sizes_are_offered_to_a_head_that_makes_a_row_of_each_anchor():
    forward = "assert x.size(2) % 4 == 0\nreturn self.boxes(x).permute(0, 2, 3, 1).contiguous().view(-1, 4)"
    text = net([2, 3, 10, 10], "self.boxes = nn.Conv2d(3, 12, 1)", forward)
    assert output_in_pytorch(text, [2, 3, 12, 12]) == [864, 4]
    assert findings(text)[0]["fixes"][-1]["message"] == "give it images of 8 or 12"


def test_the_left_side_of_an_addition_in_place_is_resized():
    layers = "self.down = nn.Conv2d(3, 3, 3, 2, 1)\nself.up = nn.ConvTranspose2d(3, 3, 2, 2)"
    text = fixed(net("[2, 3, 25, 25]", layers, "y = self.up(self.down(x))\ny += x\nreturn y"))
    assert "y = F.interpolate(y, size=x.shape[2:]) + x" in text
    assert output_in_pytorch(text) == [2, 3, 25, 25]


def test_features_are_never_interpolated():
    assert "interpolate" not in findings(slipped("vit", "3 * 48", "1 * 48"))[0]["help"]


@pytest.mark.parametrize(
    ("layers", "forward", "output"),
    [
        ("self.a, self.b = nn.Conv1d(6, 8, 3), nn.LSTM(8, 5)", "return self.b(self.a(x))[0]", [2, 18, 5]),
        ("self.a, self.b = nn.LSTM(20, 8), nn.Conv1d(8, 5, 3)", "return self.b(self.a(x)[0])", [2, 5, 4]),
        (
            "self.a, self.b = nn.Embedding(9, 8), nn.Conv1d(8, 5, 3)",
            "return self.b(self.a(x[:, 0].long()))",
            [2, 5, 18],
        ),
    ],
)
def test_channels_at_the_wrong_end_are_moved(layers, forward, output):
    text = fixed(net("[2, 6, 20]", layers, forward))
    assert layers in text
    assert output_in_pytorch(text) == output


@pytest.mark.parametrize(("layer", "advice"), [("LayerNorm(8)", "GroupNorm(1, 8)"), ("Linear(8, 2)", "x.mean((2, 3))")])
def test_a_layer_for_channels_is_not_fitted_to_the_width(layer, advice):
    text = net("[2, 3, 20, 20]", f"self.a, self.b = nn.Conv2d(3, 8, 3), nn.{layer}", "return self.b(self.a(x).relu())")
    assert advice in findings(text)[0]["help"]
    assert fixed(text) == text


@pytest.mark.parametrize("rest", ["nn.BatchNorm2d(8)", "nn.Flatten(), nn.Linear(8 * 30 * 30, 2)"])
def test_an_image_with_no_batch_is_given_one(rest):
    text = net("[3, 32, 32]", f"self.body = nn.Sequential(nn.Conv2d(3, 8, 3), {rest})", "return self.body(x)")
    assert findings(text)[0]["help"].startswith("give it [1, 3, 32, 32]")
    assert output_in_pytorch(text, [1, 3, 32, 32])[0] == 1


def test_other_channels_before_a_group_norm_are_one_fault():
    text = net("[2, 3, 9, 9]", "self.a, self.b = nn.Conv2d(3, 30, 3), nn.GroupNorm(8, 32)", "return self.b(self.a(x))")
    assert len(findings(text)) == 1
    assert output_in_pytorch(fixed(text)) == [2, 32, 7, 7]


@pytest.mark.parametrize(
    ("layer", "advice", "mended", "output"),
    [
        ("Conv2d(4, 10, 1, groups=4)", "`out_channels=10` is no multiple of `groups=4`; try 8 or 12", ("10", "12"), 12),
        ("Conv2d(4, 4, (7, 4), 2, 'same')", "write `padding=(3, 1)`", ("'same'", "(3, 1)"), 6),
    ],
)
def test_a_constructor_that_refuses_its_numbers_is_told_which(layer, advice, mended, output):
    text = net("[1, 4, 12, 12]", f"self.a = nn.{layer}", "return self.a(x)")
    assert findings(text)[0]["help"].startswith(advice)
    assert output_in_pytorch(text.replace(*mended))[2:] == [output, output]


def test_a_parameter_that_does_not_fit_is_told_its_shape():
    assert findings(slipped("vit", "8 * 8, 48", "8 * 8, 49"))[0]["help"].endswith("must be [64, 48], not [64, 49]")


def test_what_only_yaml_takes_for_a_line_break_moves_no_edit():
    head = 'note = "one\u2028line\x85"\n'
    assert fixed(head + slipped("lenet", "Linear(84,", "Linear(83,")) == head + sound("lenet")


def _sharing_a_head(features, *lengths):
    Path("parts.py").write_text(f"from torch import nn\n\n\ndef head():\n    return nn.Linear({features}, 2)\n")
    for name, length in zip("ab", lengths, strict=True):
        text = net([1, 8, length], "self.head = parts.head()", "return self.head(x.flatten(1))")
        Path(f"{name}.py").write_text(f"import parts\n{text}")
    return run("check", "a.py", "b.py", "--fix")


@pytest.mark.parametrize("lengths", [(3, 4), (4, 3)])
def test_a_fix_that_would_break_another_model_is_dropped(lengths):
    code, said = _sharing_a_head(24, *lengths)
    assert code == 1
    assert "its fixes would break" in said
    assert "Linear(24, 2)" in Path("parts.py").read_text()


def test_a_fault_that_two_models_share_is_fixed_once():
    code, said = _sharing_a_head(24, 16, 16)
    assert (code, said.count("fixed")) == (0, 1)
    assert "Linear(128, 2)" in Path("parts.py").read_text()


def test_a_line_that_builds_layers_past_the_failure_is_mended_for_all():
    layers = "self.convs = nn.ModuleList(nn.Conv2d(3, 3, 3) for _ in range(3))"
    forward = "y = self.convs[1](F.max_pool2d(self.convs[0](x), 2))\n"
    forward += "return x + self.convs[2](F.interpolate(y, scale_factor=2))"
    text = fixed(net("[N, 3, H, W]\n#   sizes: {H: {multiple_of: 2}, W: {multiple_of: 2}}", layers, forward))
    assert "nn.Conv2d(3, 3, 3, padding=1)" in text
    assert output_in_pytorch(text, [1, 3, 2, 6]) == [1, 3, 2, 6]

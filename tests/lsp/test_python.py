"""`convspec lsp --run-code` on models in Python."""

import os
import time

import pytest

from tests.readers.yolo import forks, models
from tests.support import ROOT
from tests.support.editor import PATIENCE, Editor
from tests.support.specs import BROKEN

pytestmark = pytest.mark.frameworks

LENET = (ROOT / "examples/broken/lenet.py").read_text("utf-8")
PARTS = """\
from torch import nn


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Conv2d(9, 2, 1)

    def forward(self, x):
        return self.mix(x)
"""
WHOLE = """\
from torch import nn
from parts import Head


# convspec: {input: [N, 3, 8, 8]}
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 3),
            nn.MaxPool2d(2),
        )
        self.head = Head()

    def forward(self, x):
        x = self.body(x)
        return self.head(x)
"""


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Editor(tmp_path_factory.mktemp("project"), "--run-code", encoding="utf-8") as editor:
        yield editor


@pytest.fixture
def editor(started):
    yield started
    while started.texts:
        started.close(started.texts.popitem()[0])


def saved(editor, name):
    editor.save(name)
    return editor.diagnostics(name)


def errors(found):
    return [each for each in found if each["severity"] == 1]


def test_a_broken_model_is_marked_on_saving_and_mended_by_its_quick_fix(editor):
    text = LENET.replace("self.fc1 =", "'🙂é\u2028\f'; self.fc1 =").replace(
        "x = F.relu(self.fc1", "𝒙 = x = F.relu(self.fc1"
    )
    (waiting,) = editor.open("model.py", text)
    assert "when the file is saved" in waiting["message"]
    (found,) = errors(saved(editor, "model.py"))
    assert editor.at("model.py", found["range"]) == "self.fc1(x.flatten(1))"
    assert editor.at("model.py", found["relatedInformation"][0]["location"]["range"]) == "16 * 5 * 5"
    editor.type("model.py", f"\n{text}")
    assert editor.fixes("model.py", found["range"]) == []  # it was tried on another text
    editor.type("model.py", text)
    editor.apply(*editor.fixes("model.py", found["range"]))
    assert editor.texts["model.py"] == text.replace("5 * 5", "4 * 4")
    assert errors(saved(editor, "model.py")) == []


def test_hints_follow_the_lines_of_forward_until_they_change(editor):
    editor.open("model.py", text := LENET.replace("5 * 5", "4 * 4"))
    saved(editor, "model.py")
    hints = [
        "x = self.pool(F.relu(self.conv1(x)))«[N, 6, 12, 12]»",
        "x = self.pool(F.relu(self.conv2(x)))«[N, 16, 4, 4]»",
        "x = F.relu(self.fc1(x.flatten(1)))«[N, 120]»",
        "return self.fc2(x)«[N, 10]»",
    ]
    assert editor.hints("model.py") == hints
    assert editor.hover("model.py", "conv1(x)").splitlines()[2].split()[-3:] == ["156", "5", "1"]  # 6*5*5 + 6
    assert "28 to 31" in editor.hover("model.py", "[N, 1, 28")
    editor.type("model.py", "import os\n\n" + text.replace("self.conv2(x)", "self.conv2("))
    assert editor.hints("model.py") == [hints[0], *hints[2:]]


def test_a_model_in_two_files_is_marked_in_both_and_checked_when_either_is_saved(editor):
    editor.open("parts.py", PARTS)
    editor.open("whole.py", WHOLE)
    (echo,) = errors(saved(editor, "whole.py"))
    (found,) = errors(editor.published[editor.uri("parts.py")])
    assert editor.at("parts.py", found["range"]) == "self.mix(x)"
    assert echo["relatedInformation"][0]["location"] == {"uri": editor.uri("parts.py"), "range": found["range"]}
    editor.apply(editor.fixes("parts.py", found["range"])[0])
    editor.save("parts.py")
    assert errors(editor.diagnostics("whole.py")) == errors(editor.published[editor.uri("parts.py")]) == []
    assert editor.hints("whole.py") == [
        "nn.Conv2d(3, 8, 3)«[N, 8, 6, 6]»,",
        "nn.MaxPool2d(2)«[N, 8, 3, 3]»,",
        "x = self.body(x)«[N, 8, 3, 3]»",
        "return self.head(x)«[N, 2, 3, 3]»",
    ]


def test_a_model_needs_no_declaration_and_other_python_gets_no_error(editor):
    assert editor.open("plain.py", PARTS) == []
    assert errors(saved(editor, "plain.py")) == []
    assumed, hint = editor.hints("plain.py")
    assert assumed.startswith("class Head(nn.Module):«assuming") and "[N, 9, H, W]" in assumed
    assert hint == "return self.mix(x)«[N, 2, H, W]»"
    for text in (PARTS.replace("(self):", "(self, c):"), PARTS[:80], "print(1)"):
        editor.type("plain.py", text)
        assert [each for each in saved(editor, "plain.py") if each["severity"] != 4] == []
    editor.type("plain.py", WHOLE[:120])
    assert "not valid Python" in errors(saved(editor, "plain.py"))[0]["message"]


def test_a_model_that_hangs_stops_nothing_and_is_ended_by_the_next_save(editor):
    sign = editor.root / "pid"
    loop = f"        print('noise'); os.symlink(str(os.getpid()), {str(sign)!r})\n        while True: pass\n"
    editor.open(
        "hang.py", "import os\n" + LENET.replace("        x = F.relu(self.fc1", f"{loop}        x = F.relu(self.fc1")
    )
    assert not sign.is_symlink()
    editor.save("hang.py")
    deadline = time.monotonic() + PATIENCE
    while not sign.is_symlink():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert errors(editor.open("meanwhile.yaml", BROKEN))
    assert editor.hints("hang.py") == []
    os.kill(pid := int(sign.readlink().name), 0)
    editor.type("hang.py", LENET)
    assert [each["code"] for each in errors(saved(editor, "hang.py"))] == ["shape-mismatch"]
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_forks_own_parser_runs_only_on_saving(editor):
    (editor.root / "fork").mkdir()
    forks.of_yolov5(editor.root / "fork")
    rows = (
        "[-1, 1, Pyramid, [8]]",
        "[-1, 1, Conv, [8]]",
        models.UP,
        models.join(0),
        "[[5, 3], 1, Detect, [nc, anchors]]",
    )
    name, words = "fork/model.yaml", "row 4 (stride 16) meets row 0 (stride 8)"
    typed = editor.open(name, models.text(*rows, top=models.OLDER))
    assert not any(words in each["message"] for each in typed)
    assert saved(editor, name) == typed
    (found,) = errors(editor.diagnostics(name))
    assert words in found["message"] and editor.fixes(name, found["range"])

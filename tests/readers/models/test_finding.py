"""Targets, declarations, and the models of a file that has none. Nothing here runs a model."""

import ast
import codecs
from pathlib import Path

import pytest

from convspec.diagnostics import NetworkError, UsageError
from convspec.diagnostics.source import Source
from convspec.readers.models import declarations
from convspec.readers.models.candidates import candidates
from convspec.readers.python import source
from convspec.readers.python.comments import declared_in
from convspec.readers.python.target import Target, named_by
from tests.support.commands import run
from tests.support.specs import SOUND, write

CLASS = "class Net(nn.Module):\n    def forward(self, x): ...\n"
FULL = """\
# convspec:
#   args: {in_channels: 3, norm: None, rate: 1e-3, name: small}
#   input: [N, 3, H, 32*k]
#   sizes: {H: {min: 16}}
#   expect: [N, _, H, 32*k]
# It has three levels.
@register
"""


def declared(text):
    found = Source(text, "model.py")
    return [declarations.read(each, found) for each in declared_in(found, source.parse(found))]


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("unet.py", Target("unet.py")),
        ("a/unet.py:UNet", Target("a/unet.py", "UNet")),
        ("C:\\a\\unet.py:UNet()", Target("C:\\a\\unet.py", "UNet", ())),
        ("unet.py:UNet(3, depths=[1, -2])", Target("unet.py", "UNet", (3,), {"depths": [1, -2]})),
        ('timm:create_model("a:b.py")', Target("timm", "create_model", ("a:b.py",))),
        ("net.yaml", None),
    ],
)
def test_a_target(text, target):
    assert named_by(text) == target


@pytest.mark.parametrize("call", ["(3", "(small)", "(print(1))", "(**{'a': 1})", "(1)(2)", "(2**9**9)"])
def test_arguments_that_are_no_literals_are_refused(call):
    with pytest.raises(UsageError):
        named_by(f"model.py:Net{call}")


def test_a_declaration():
    (found,) = declared(FULL + CLASS)
    assert found.kwargs == {"in_channels": 3, "norm": None, "rate": 0.001, "name": "small"}
    assert [each.sizes for each in (*found.inputs, *found.expects)] == [("N", 3, "H", "32*k"), ("N", None, "H", "32*k")]
    assert (15 in found.claims["H"].members, 16 in found.claims["H"].members) == (False, True)


@pytest.mark.parametrize(
    "data",
    [
        (FULL + CLASS).replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + (FULL + CLASS).encode(),
        f"# coding: latin-1\n# été\n\n{FULL}{CLASS}".encode("latin-1"),
        (FULL.replace("#   ", "# ") + CLASS).encode(),
        (FULL.replace("#   ", "#\t") + CLASS).encode(),
        (FULL.replace("# convspec:", "#Convspec :  ") + CLASS).encode(),
        (FULL.replace("# convspec:", "# convspec") + CLASS).encode(),
    ],
)
def test_a_declaration_as_people_save_and_type_it(tmp_path, data):
    (path := tmp_path / "model.py").write_bytes(data)
    (found,) = declared(source.read(path).text)
    assert (found.kwargs["in_channels"], [*found.claims], len(found.expects)) == (3, ["H"], 1)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("input:", "inptu:", 3, "did you mean `input`"),
        ("min: 16", "minn: 16", 4, "did you mean `min`"),
        ("{H: {", "{G: {", 4, "`G`"),
        ("[N, _, H, 32*k]", "[N, _, Q, 32*k]", 5, "`Q`"),
        ("[N, 3, H, 32*k]", "[N, 0, H, 32*k]", 3, "at least 1"),
        ("args: {in_channels: 3, norm: None, rate: 1e-3, name: small}", "args: 3", 2, "`args`"),
        (FULL, "# convspec: input=[1, 3]\n", 1, "is a mapping"),
        ("@register", "print(1)", 1, "belongs to no model"),
    ],
)
def test_a_slip_in_a_declaration_is_at_its_own_line(old, new, line, words):
    with pytest.raises(NetworkError, match=words) as caught:
        declared(FULL.replace(old, new) + CLASS)
    assert caught.value.diagnostics[0].span.line == line


def test_text_that_is_no_declaration():
    assert declared(f'"""\n{FULL}"""\n# convspec: ignore[checkerboard]\n# convspec: 1\n# convspec\n{CLASS}') == []


BLOCK = "class Block(nn.Module):\n    def __init__(self, c): ...\n    def forward(self, x): ...\n"
WHOLE = "class Net(nn.Module):\n    def __init__(self, c): self.a = Block(c)\n    def forward(self, x): ...\n"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (BLOCK + WHOLE, ["Net"]),
        (CLASS + "class Images(Dataset): ...\nclass DiceLoss(nn.Module): ...", ["Net"]),
        (BLOCK + WHOLE + "def small(): return _make(1)\ndef _make(c):\n m = Net(c)\n return m", ["small"]),
        (CLASS + "".join(f"def f{n}(): return f{n + 1}()\n" for n in range(6)) + "def f6(): return Net()", ["f0"]),
        (CLASS + "def build(config): return Net()", ["Net", "build"]),
        (CLASS + "if __name__ == '__main__':\n    net = Net().to(device)", ["net"]),
        ("model = models.resnet18()\nloader = DataLoader(data)\ndef main(): train(model)", ["model"]),
        ("G = Painter(3)\nbuffer = Replay()\nadam = Adam(G.parameters())", ["G"]),
        (CLASS + "net = Net()\ny = net(x)\nfor k in folds:\n    model = Net()", ["net"]),
        (CLASS + "def main():\n    model = Net()\n    model.fit()\n    return model", ["Net"]),
    ],
)
def test_the_models_of_a_file_are_the_outermost(text, names):
    assert [each.name for each in candidates(ast.parse(text))] == names


def test_a_class_that_needs_arguments_takes_those_of_the_files_own_call():
    (found,) = candidates(ast.parse(BLOCK + WHOLE + "def test():\n    Net(c=8)(x)"))
    assert (found.args, found.kwargs) == ((), {"c": 8})


@pytest.mark.parametrize("words", [[], ["--skip-other", "model.py"], ["--skip-other", "model.py:Net"], ["."]])
def test_a_walk_and_the_plain_hook_run_nothing(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("convspec.worker.Worker.start", lambda *_, **__: pytest.fail("it would run code"))
    write(Path(), {"model.py": FULL + CLASS, "net.yaml": SOUND})
    assert run("check", *words)[0] == 0


def test_a_declaration_past_the_limit_on_size_is_not_passed_over(tmp_path):
    write(tmp_path, {"model.py": "#" * 2**23 + f"\n{FULL}{CLASS}"})
    assert "limit-exceeded" in run("check", tmp_path, "--run-code")[1]


def test_no_setting_asks_for_code_to_run(tmp_path):
    write(tmp_path, {"model.py": FULL + CLASS, "pyproject.toml": "[tool.convspec]\nrun-code = true"})
    status, text = run("check", tmp_path)
    assert (status, "unknown key `run-code`" in text) == (2, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [(None, "no such file"), ("x = 1", "found no model"), ("class Net(:", "not valid Python"), ("#" * 2**22, "limit")],
    ids=["missing", "empty", "broken", "huge"],
)
def test_a_file_with_no_model_never_passes(tmp_path, text, words):
    write(tmp_path, {} if text is None else {"model.py": text})
    status, printed = run("check", tmp_path / "model.py")
    assert status and words in printed

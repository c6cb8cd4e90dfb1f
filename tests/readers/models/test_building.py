"""Models in Python, through the commands. One worker serves them all."""

import importlib.util
import json
import os
import pickle
import sys
from contextlib import nullcontext
from pathlib import Path
from textwrap import dedent

import pytest
import torch
from torch import nn

import convspec
from convspec.project import python_models
from tests.install.repositories import call, released
from tests.support import ROOT
from tests.support.commands import run
from tests.support.specs import write

pytestmark = pytest.mark.frameworks

HEAD = "import torch\nfrom torch import nn\n"
DECLARED = "# convspec:\n#   input: [N, 3, 8, 8]\n#   expect: [N, 4, 6, 6]\n"
SPLIT = {
    "nets/model.py": f"from nets.parts import conv\n{DECLARED}def build(): return conv()\n",
    "nets/parts.py": HEAD + "def conv(): return nn.Conv2d(3, 4, 3)\n",
}
BREAK = {"nets/parts.py": SPLIT["nets/parts.py"].replace("4, 3", "4, 5")}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(text, *words, command="check", target="model.py"):
    write(Path(), {"model.py": HEAD + dedent(text)})
    return json.loads(run(command, target, *words, "--format", "json")[1])["results"]


def test_the_unet_is_proved_and_without_its_padding_refuted():
    text = (ROOT / "examples/pytorch/unet.py").read_text()
    assert results(text)[0]["claims"] == {"H": "proved", "W": "proved"}
    (found,) = results(text.replace("x = F.pad(", "F.pad("))
    assert (found["claims"]["H"], found["diagnostics"][0]["rule"]) == ("refuted", "shape-mismatch")


def test_a_training_script_reads_and_writes_nothing():
    write(Path(), {"checkpoint.pt": "kept"})
    (found,) = results((ROOT / "examples/pytorch/train.py").read_text())
    assert (found["status"], Path("checkpoint.pt").read_text()) == ("ok", "kept")
    assert sorted(each.name for each in Path().iterdir()) == ["checkpoint.pt", "model.py"]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("ema = torch.optim.swa_utils.AveragedModel(model)", "ok"),
        ("model.apply(lambda m: nn.init.zeros_(m.bias) if isinstance(m, nn.Conv2d) else None)", "ok"),
        ("other = torch.jit.script(nn.ReLU())\nmodel.other = [other]\nema = copy.deepcopy(model)", "ok"),
        ("count = math.prod(model[0].kernel_size) + np.mean(model[0].out_channels)", "ok"),
        ("old = operator.setitem(model, 1, nn.Conv2d(5, 5, 1))", "partial"),
        ("swap = lambda m: m.add_module('1', nn.Conv2d(5, 5, 1))\nold = swap(model)", "partial"),
        ("def save(m): m[1] = nn.Conv2d(5, 5, 1)\nsave(model)", "error"),
        ("def train(m):\n m.zero_grad()\n m.append(nn.Conv2d(5, 5, 1))\ntrain(model)", "partial"),
        ("wide = torch.float64\nmodel.to(wide)", "partial"),
    ],
)
def test_a_call_whose_result_is_kept_may_change_the_model(line, status):
    text = f"import copy, math, operator, numpy as np\nmodel = nn.Sequential(nn.Conv2d(3, 4, 1), nn.ReLU())\n{line}"
    assert results(text, "--input", "1x3x8x8", target="model.py:model")[0]["status"] == status
    exec(HEAD + text, whole := {})
    with nullcontext() if status == "ok" else pytest.raises(RuntimeError):
        whole["model"](torch.zeros(1, 3, 8, 8))


def test_a_failure_that_a_skipped_statement_may_mend_is_no_error():
    text = "import operator\nmodel = nn.Sequential(nn.Conv2d(5, 4, 1))\noperator.setitem(model, 0, nn.Conv2d(3, 4, 1))"
    (found,) = results(text, "--input", "1x3x8x8")
    assert (found["status"], [each["severity"] for each in found["diagnostics"]]) == ("partial", ["warning"])


def test_a_build_that_lacks_what_a_skipped_call_would_set_is_no_error():
    text = f"import operator\nc = {{}}\noperator.setitem(c, 'w', 4)\n{DECLARED}model = nn.Conv2d(3, c['w'], 3)"
    (found,) = results(text)
    assert (found["status"], [each["severity"] for each in found["diagnostics"]]) == ("partial", ["warning"])
    assert results(text.replace("setitem(c", "setitem({}"))[0]["status"] == "error"


def test_an_ordinary_training_loop_assumes_nothing():
    text = """
        import copy, logging
        model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4))
        model.apply(lambda m: nn.init.ones_(m.weight) if hasattr(m, "weight") else None)
        optimizer, average = torch.optim.SGD(model.parameters()), copy.deepcopy(model)
        def train(net):
            net.train()
            net(torch.rand(2, 3, 8, 8)).sum().backward()
            nn.utils.clip_grad_norm_(net.parameters(), 1)
            optimizer.step()
            for old, new in zip(average.parameters(), net.parameters()):
                old.mul_(0.9).add_(new, alpha=0.1)
            logging.getLogger().info(net)
            return net
        model = train(model)
        torch.save(model.state_dict(), "last.pt")
    """
    (found,) = results(text, "--input", "1x3x8x8", target="model.py:model")
    assert (found["status"], found["assumed"]) == ("ok", [])


@pytest.mark.parametrize(
    ("width", "is_random"),
    [("len(nn.Parameter(torch.randn(4) * 2))", False), ("int(torch.rand(1) * 4) + 1", True), ("randint(1, 4)", True)],
)
def test_a_model_that_is_drawn_at_random_says_so_and_is_not_cached(cached, width, is_random):
    write(Path(), {"net.py": f"{HEAD}from random import randint\nmodel = nn.Conv2d(3, {width}, 1)"})
    cached("check", "net.py:model")
    _, printed, worked_on = cached("check", "net.py:model")
    assert ("random numbers" in printed, worked_on) == (is_random, is_random)


def test_a_gpu_is_the_cpu_and_a_global_may_be_needed_first_by_forward():
    text = """
        device = torch.device("cuda:1")
        MEAN = torch.ones(3, 1, 1, device=device)
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.conv = nn.Conv2d(3, 4, 3).to("cuda")
            def forward(self, x):
                return self.conv(x.cuda() - MEAN + torch.zeros(1).to(device))
    """
    (found,) = results(text, command="sizes")
    assert (found["status"], found["words"]["H"]) == ("ok", "any size from 3")


def test_a_needed_statement_that_trains_out_of_sight_is_stopped():
    text = "step = torch.ones(1, requires_grad=True).backward\nwidth = step() or 4\ndef f(): return nn.Linear(width, 1)"
    (error,) = results(text, target="model.py:f")[0]["diagnostics"]
    assert (error["line"], "which trains" in error["message"]) == (4, True)


@pytest.mark.parametrize(
    ("layers", "assumed"),
    [
        ("nn.Conv1d(2, 4, 3)", "[N, 2, L]"),
        ("nn.PixelUnshuffle(2), nn.Conv2d(12, 4, 1)", "[N, 3, H, W]"),
        ("nn.Conv3d(1, 4, 3)", "[N, 1, D, H, W]"),
        ("nn.Linear(5, 4)", "[N, 5]"),
        ("nn.Embedding(9, 4)", "[N, L] of int64"),
    ],
)
def test_the_input_is_worked_out(layers, assumed):
    assert results(f"model = nn.Sequential({layers})")[0]["assumed"] == [f"the input {assumed}"]


def test_a_claim_may_be_about_the_input_that_is_worked_out():
    text = "".join(f"# convspec: {{sizes: {{{name}: {{min: 3}}}}}}\n" for name in "HG") + "model = nn.Conv2d(1, 1, 3)"
    proved, unknown = results(text)
    assert (proved["claims"], unknown["diagnostics"][0]["line"]) == ({"H": "proved"}, 4)


def test_a_model_that_cannot_be_built_gets_a_hint():
    needy = "class Wide(nn.Sequential):\n    def __init__(self, width): super().__init__(nn.Linear(width, 1))\n"
    built, hinted = results(f"def small(): return nn.Sequential(nn.Linear(2, 1))\n{needy}")
    assert (built["status"], hinted["status"]) == ("ok", "partial")
    assert "'model.py:Wide(width=...)'" in hinted["unchecked"][0]
    assert results(needy, target="model.py:Wide(7)")[0]["assumed"] == ["the input [N, 7]"]


def test_whatever_one_model_does_the_others_are_checked(monkeypatch):
    monkeypatch.setenv("CONVSPEC_TIMEOUT", "4")
    bodies = {
        "while True: pass": "did not finish in 4 s",
        "import no_such": "ModuleNotFoundError",
        "raise SystemExit": "SystemExit",
        "__import__('os')._exit(0)": "ended the process",
        "__import__('os').abort()": "crashed",
        "print('{'); return nn.Conv2d(3, 4, 3)": None,
    }
    found = results("".join(f"{DECLARED}def f{index}():\n    {body}\n" for index, body in enumerate(bodies)))
    for result, words in zip(found, bodies.values(), strict=True):
        assert words in result["diagnostics"][0]["message"] if words else result["status"] == "ok"
    assert found[0]["diagnostics"][0]["line"] == 7


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("m.load_state_dict(torch.load('best.pt'))", "ok"),
        ("m = nn.Linear(torch.load('best.pt').get('width', 2), 2)", "error"),
    ],
)
def test_a_missing_checkpoint_matters_only_if_it_is_looked_into(line, status):
    assert results(f"def build_model():\n m = nn.Linear(2, 2)\n {line}\n return m")[0]["status"] == status


def test_huge_weights_take_no_memory():
    text = "model = nn.Sequential(nn.Linear(8, 10**6), nn.Linear(10**6, 10**6, bias=False))"  # four terabytes
    assert results(text, command="shapes")[0]["params"] == 10**12 + 9 * 10**6


@pytest.mark.parametrize("place", ["built", "file", "none"])
def test_a_comment_suppresses_a_warning_in_an_imported_file(place):
    on_line, for_file = (f"# convspec: {word}[checkerboard]" for word in ("ignore", "ignore-file"))
    parts = f"def up(): return nn.ConvTranspose2d(3, 4, 3, 2) {on_line * (place == 'built')}\n"
    write(Path(), {"parts.py": HEAD + parts + for_file * (place == "file")})
    (found,) = results("from parts import up\nmodel = nn.Sequential(up())")
    assert [each["rule"] for each in found["diagnostics"]] == ["checkerboard"] * (place == "none")


def test_an_unused_suppression_is_a_warning():
    (found,) = results("model = nn.Sequential(nn.Linear(2, 2))  # convspec: ignore[checkerboard]")
    assert [(each["rule"], each["line"]) for each in found["diagnostics"]] == [("unused-suppression", 3)]


def test_a_graph_leaves_the_worker_with_nothing_of_the_trace():
    class Sized(nn.Module):
        def forward(self, x):
            fixed, free = x.shape[1:3]
            return x.topk(fixed), x.narrow(3, fixed, free), x.unflatten(3, (fixed, free)), x.unfold(3, free, fixed)

    report = convspec.check(convspec.from_torch(Sized(), "1x3xHxW"))
    assert len(report.graph.requirements) >= 3
    assert b"readers.pytorch" not in pickle.dumps(report.picklable())


def test_a_graph_with_a_long_branch_that_was_not_kept_leaves_the_worker():
    class Long(nn.Module):
        def forward(self, x):
            for _ in range(300 if x.shape[2] > 10 else 299):
                x = x.relu()
            return nn.functional.max_pool2d(x, 3)

    report = convspec.check(convspec.from_torch(Long(), "1x3xHxW"))
    assert len(pickle.loads(pickle.dumps(report.picklable())).graph.nodes) > 300


def test_what_the_worker_imports_ahead_exists():
    """It passes over a module that fails, so a stale name would only make every model slower."""
    assert all(map(importlib.util.find_spec, python_models.preload({"torch"})))


def test_convert_runs_the_whole_file():
    write(Path(), {"model.py": HEAD + "model = nn.Linear(2, 2)\nopen('ran', 'w').close()"})
    assert (run("convert", "model.py:model", "--to", "spec")[0], Path("ran").exists()) == (0, True)


def test_the_cache_follows_all_that_a_model_reads(cached, monkeypatch):
    parts = """
        import json, os
        def conv():
            kernel = json.load(open("kernel.json")) + 2 * os.path.exists("wider")
            return nn.Conv2d(3, int(os.environ.get("WIDTH", 4)), kernel)
    """
    good = {"nets/model.py": SPLIT["nets/model.py"], "nets/parts.py": HEAD + dedent(parts), "kernel.json": "3"}
    write(Path(), good)
    assert cached("check", "--run-code")[::2] == (0, 2)
    monkeypatch.setenv("UNRELATED", "1")
    write(Path(), {"notes.txt": ""})
    assert cached("check", "--run-code")[::2] == (0, 0)
    shadow = {"nets/parts/__init__.py": BREAK["nets/parts.py"]}
    for change in (BREAK, {"kernel.json": "5"}, {"wider": ""}, shadow):
        write(Path(), change)
        assert cached("check", "--run-code")[0] == 1
        Path(*change).unlink()
        write(Path(), good)
        assert cached("check", "--run-code")[0] == 0
    monkeypatch.setenv("WIDTH", "5")
    assert cached("check", "--run-code")[0] == 1


def test_the_hook_blocks_a_change_to_an_imported_file(tmp_path):
    project, path = tmp_path / "project", f"PATH={Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    repos = [{"repo": str(released(tmp_path / "source")), "rev": "v0.1", "hooks": [{"id": "convspec-python"}]}]
    write(project, {".pre-commit-config.yaml": json.dumps({"repos": repos})})
    call(project, "git", "init")
    call(project, sys.executable, "-m", "pre_commit", "install")

    def commit(files):
        write(project, files)
        call(project, "git", "add", ".")
        return call(project, "env", path, f"PYTHONPATH={ROOT}", "git", "commit", "-m", "Change", check=False)

    assert "Passed" in commit(SPLIT).stdout
    blocked = commit(BREAK)
    assert (blocked.returncode, "nets/model.py:4:" in blocked.stdout) == (1, True), blocked.stdout


def test_pytest_has_a_test_for_each_declared_model(tmp_path):
    script = f"{HEAD}{DECLARED}model = nn.Conv2d(3, 4, 3)\nopen('ran', 'w')"
    write(tmp_path, SPLIT | BREAK | {"train.py": script, "other.py": "open('ran', 'w')"})
    words = "-m", "pytest", "-v", "--convspec", ".", "train.py"
    printed = call(tmp_path, "env", f"PYTHONPATH={ROOT}", sys.executable, *words, check=False).stdout
    assert "nets/model.py::build FAILED" in printed and "train.py::model PASSED" in printed, printed
    assert "error[shape-mismatch]" in printed and not Path("ran").exists()


def test_from_torch_takes_claims_and_an_expected_output():
    module = nn.Sequential(nn.MaxPool2d(2), nn.Upsample(scale_factor=2))

    def checked(claim):
        return convspec.check(convspec.from_torch(module, "1x3xHx8", sizes={"H": claim}, expect="1x3xHx8"))

    assert str(checked({"multiple_of": 2})) == "Sequential: ok, proved for every claimed size (H: any multiple of 2)"
    report = checked({"min": 2})
    with pytest.raises(AssertionError, match="shape-mismatch"):
        assert report.ok
    assert module(torch.zeros(1, 3, report.diagnostics[0].counterexample["H"], 8)).shape[2] % 2 == 0
    assert "error[shape-mismatch]" in str(report)

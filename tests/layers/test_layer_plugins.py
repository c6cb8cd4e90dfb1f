"""Plugins, really installed and found through their entry points, in processes of their own."""

import json
import os
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
import yaml

from tests.support import ROOT

PLUGIN = ROOT / "examples" / "plugin"
SPEC = PLUGIN / "antialiased.yaml"
_MANY_COMMANDS = """
import json, sys
from tests.support.commands import run
print(json.dumps({name: run(*words) for name, words in json.loads(sys.argv[1]).items()}))
"""


def python(site, *words):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), str(ROOT)])}
    return subprocess.run([sys.executable, *map(str, words)], env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", target, PLUGIN], check=True)
    return target


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture(scope="module")
def said(site, folder):
    """What each command says, from one process."""
    head = "convspec: 1\ninput: [1, 1, 5, 5]\n"
    (folder / "one.yaml").write_text(head + "layers: [{name: y, type: BlurPool2D, filt_size: 3}]")
    (folder / "slip.yaml").write_text(head + "layers: [{type: blur_pool2d, kernal: 3}]")
    (folder / "open.yaml").write_text(
        head + "unknowns: {s: {max: 9}}\nlayers: [{type: blur_pool2d, stride: s, expect: [1, 1, 2, 2]}]"
    )
    impulse = np.zeros((1, 1, 5, 5), np.float32)
    impulse[0, 0, 2, 1] = 16
    np.save(folder / "x.npy", impulse)
    commands = {
        "verify": ["verify", "--strict", SPEC],
        "odd": ["check", SPEC, "--set", "H=7", "--format", "json"],
        "slip": ["check", folder / "slip.yaml"],
        "shapes": ["shapes", SPEC, "--format", "json"],
        "sizes": ["sizes", SPEC, "--format", "json"],
        "solve": ["solve", folder / "open.yaml", "--all", "--format", "json"],
        "run": ["run", folder / "one.yaml", "--input", folder / "x.npy", "-o", folder / "y.npz"],
        "draw": ["draw", SPEC, "-o", folder / "picture.svg"],
        "schema": ["schema"],
        **{target: ["convert", SPEC, "--to", target] for target in ("spec", "pytorch", "keras")},
    }
    done = python(site, "-c", _MANY_COMMANDS, json.dumps(commands, default=str))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def result(said, name):
    return json.loads(said[name][1])["results"][0]


def test_checking(said):
    assert said["verify"][0] == 0, said["verify"]
    assert result(said, "odd")["diagnostics"][0]["layer"] == "join"
    assert said["slip"][0] == 1 and "did you mean `kernel`" in said["slip"][1]


def test_shapes_sizes_and_unknowns(said):
    blur = result(said, "shapes")["layers"][1]
    assert (blur["type"], blur["receptive_field"]) == ("blur_pool2d", [5, 5])
    assert result(said, "sizes")["sizes"]["H"] == [{"min": 2, "max": None, "step": 2}]
    assert result(said, "solve")["solutions"] == [{"s": 3}, {"s": 4}]


def test_running(said, folder):
    # The filter is [1, 2, 1] / 4 on each axis. The reflection shows the impulse to column 0 twice.
    assert said["run"][0] == 0
    assert np.load(folder / "y.npz")["y"][0, 0].tolist() == [[0, 0, 0], [4, 2, 0], [0, 0, 0]]


def test_drawing_and_converting(said, folder):
    assert [said[name][0] for name in ("draw", "spec", "pytorch", "keras")] == [0] * 4
    assert "blur" in (folder / "picture.svg").read_text()
    assert "blur_pool2d" in said["spec"][1]
    assert "avg_pool2d(x, 2, 2)" in said["pytorch"][1] and "average_pool(x, 2, 2)" in said["keras"][1]


def test_its_options_join_the_schema(said):
    validator, spec = jsonschema.Draft202012Validator(json.loads(said["schema"][1])), yaml.safe_load(SPEC.read_text())
    assert validator.is_valid(spec)
    spec["layers"][1]["kernel"] = 1
    assert not validator.is_valid(spec)


def test_the_examples_own_tests_pass(site):
    done = python(site, "-m", "pytest", "-q", "-p", "no:cacheprovider", PLUGIN / "test_blurpool.py")
    assert done.returncode == 0 and "12 passed" in done.stdout, done.stdout


_IMPORTS = "from convspec.layers import Pointwise, option\n"
FAULTY = {
    "missing": ("import no_such_module", "No module named 'no_such_module'"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "no_layer": ("Thing = 3", "not a subclass"),
    "taken": (_IMPORTS + "class Thing(Pointwise): name = 'relu'", "the name `relu` is already taken"),
    "alias": (_IMPORTS + "class Thing(Pointwise): name = 'MaxPooling2D'", "already taken by convspec.layers.pool"),
    "twin": (_IMPORTS + "class Thing(Pointwise): name = 'noisy'", "already taken by plugin_noisy.Thing"),
    "kind": (_IMPORTS + "class Thing(Pointwise): name = 'k'; n = option(int, '')", "`n` needs a kind"),
}


def test_faulty_plugins_are_named_and_stop_no_other_file(tmp_path):
    sources = {name: source for name, (source, _) in FAULTY.items()}
    sources["noisy"] = _IMPORTS + "print('hello')\nclass Thing(Pointwise): name = 'noisy'"
    sources["crashes"] = _IMPORTS + "class Thing(Pointwise):\n name = 'crashes'\n def shape(self, need, x): 1 / 0"
    for name, source in sources.items():
        (tmp_path / f"plugin_{name}.py").write_text(source)
    (info := tmp_path / "faulty-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1.0\n")
    entries = (f"{name} = plugin_{name}:Thing" for name in sources)
    (info / "entry_points.txt").write_text("\n".join(["[convspec.layers]", *entries]))
    for name in ("crashes", "missing", "noisy", "relu"):
        (tmp_path / f"{name}.yaml").write_text(f"convspec: 1\ninput: [1, 4]\nlayers: [{{type: {name}}}]")

    done = python(tmp_path, "-m", "convspec", "check", tmp_path, "--format", "json")

    assert "Traceback" not in done.stderr
    for name, (_, words) in FAULTY.items():
        assert any(f"the plugin `{name}`" in line and words in line for line in done.stderr.splitlines()), name
    crashes, missing, noisy, relu = json.loads(done.stdout)["results"]
    assert "ZeroDivisionError" in crashes["diagnostics"][0]["message"]
    assert missing["diagnostics"][0]["rule"] == "unknown-name"
    assert (noisy["status"], relu["status"]) == ("ok", "ok")
    assert python(tmp_path, "-m", "convspec", "schema").returncode == 0

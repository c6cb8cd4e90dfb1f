import os
import subprocess
import sys

from tests.support.specs import BROKEN, PARTIAL, SOUND, WARNED, write

FILES = {
    "broken.yaml": BROKEN,
    "malformed.yml": "convspec: [",
    "old/excluded.yaml": BROKEN,
    "other.yaml": "a: 1",
    "partial.yaml": PARTIAL,
    "sound.yaml": SOUND,
    "warned.yaml": WARNED,
    "pyproject.toml": '[tool.convspec]\nexclude = ["old"]\n',
}
COSTS_NOTHING = """
import sys

def test_imports():
    ours = {name for name in sys.modules if name.partition(".")[0] in ("convspec", "yaml", "numpy", "sympy")}
    assert ours == {"convspec", "convspec.pytest_plugin"}
"""


def pytest_in(directory, *options):
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "convspec.pytest_plugin", "-v", *options],
        cwd=directory,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    lines = (line.split() for line in done.stdout.splitlines() if line.endswith("%]"))
    return {words[0].partition("::")[0]: words[1] for words in lines}, done.stdout + done.stderr


def test_each_network_file_is_a_test(tmp_path):
    write(tmp_path, FILES)
    outcomes, printed = pytest_in(tmp_path, "--convspec", "-m", "convspec", "--strict-markers")
    assert outcomes == {
        "broken.yaml": "FAILED",
        "malformed.yml": "FAILED",
        "partial.yaml": "SKIPPED",
        "sound.yaml": "PASSED",
        "warned.yaml": "PASSED",
    }
    assert "error[input-too-small]" in printed
    assert "warning[accidental-broadcast]" in printed
    assert "pytest_plugin.py" not in printed


def test_strict_fails_a_warning_and_a_partial_result(tmp_path):
    write(tmp_path, FILES | {"pyproject.toml": "[tool.convspec]\nstrict = true"})
    outcomes, _ = pytest_in(tmp_path, "--convspec", "partial.yaml", "sound.yaml", "warned.yaml")
    assert list(outcomes.values()) == ["FAILED", "PASSED", "FAILED"]


def test_a_bad_configuration_stops_the_run(tmp_path):
    write(tmp_path, FILES | {"pyproject.toml": "[tool.convspec]\nstrikt = true"})
    outcomes, printed = pytest_in(tmp_path, "--convspec")
    assert (outcomes, "did you mean `strict`?" in printed, "pytest_plugin.py" in printed) == ({}, True, False)


def test_it_collects_and_imports_nothing_when_off(tmp_path):
    write(tmp_path, FILES | {"test_off.py": COSTS_NOTHING})
    assert pytest_in(tmp_path)[0] == {"test_off.py": "PASSED"}

"""convspec as users get it: from a wheel, and from a git URL through the real pre-commit.

Each builds an environment, so these tests need the package index.
"""

import sys

import pytest

from tests.install.repositories import ROOT, call, released
from tests.support.specs import BROKEN, SOUND, WARNED, write

UNRELATED = {
    ".github/workflows/ci.yml": "on: [push]\njobs:\n  test:\n    steps:\n      - run: convspec check ${{ env.DIR }}\n",
    "manifests.yaml": "kind: Service\n---\nkind: Deployment\n",
    "stack.yaml": "Layers: [!Ref Shared]\nOutputs: !GetAtt Function.Arn\n",
    "chart.yaml": "{{- if .Values.enabled }}\nlayers: {{ .Values.layers }}\n{{- end }}\n",
    "package.json": '{"name": "site"}\n',
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return released(tmp_path_factory.mktemp("installed") / "source")


def test_the_hook_blocks_a_broken_network_and_nothing_else(source):
    repository = source.parent / "repository"
    config = f"repos:\n  - repo: {source.as_uri()}\n    rev: v0.1\n    hooks:\n      - id: convspec\n"
    write(repository, {".pre-commit-config.yaml": config})
    call(repository, "git", "init")
    call(repository, sys.executable, "-m", "pre_commit", "install", "--install-hooks")

    def commit(files):
        write(repository, files)
        call(repository, "git", "add", ".")
        return call(repository, "git", "commit", "--quiet", "-m", "Change", check=False)

    clean = commit({"net.yaml": SOUND, **UNRELATED})
    assert clean.returncode == 0, clean.stdout
    assert "Passed" in clean.stdout
    assert [line for line in clean.stdout.splitlines()[1:] if line and not line.startswith("- ")] == []
    assert {name: (repository / name).read_text() for name in UNRELATED} == UNRELATED

    blocked = commit({"net.yaml": BROKEN})
    assert (blocked.returncode, "error[input-too-small]" in blocked.stdout) == (1, True)
    assert call(repository, "git", "show", "HEAD:net.yaml").stdout == SOUND

    dashed = commit({"net.yaml": SOUND, "-net.yaml": BROKEN})
    assert (dashed.returncode, "-net.yaml:4:" in dashed.stdout) == (1, True)
    assert commit({"-net.yaml": SOUND}).returncode == 0

    warned = commit({"net.yaml": WARNED})
    assert (warned.returncode, "warning[accidental-broadcast]" in warned.stdout) == (0, True)


def test_a_wheel_built_from_a_git_url_works_outside_the_checkout(source):
    elsewhere = source.parent / "elsewhere"
    write(elsewhere, {"unet.yaml": (ROOT / "examples" / "unet.yaml").read_bytes()})
    call(elsewhere, sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+{source.as_uri()}@v0.1")
    (wheel,) = elsewhere.glob("*.whl")
    call(elsewhere, sys.executable, "-m", "venv", "--without-pip", "env")
    python, convspec = elsewhere / "env" / "bin" / "python", elsewhere / "env" / "bin" / "convspec"
    call(elsewhere, sys.executable, "-m", "pip", "--python", python, "install", wheel)

    assert "NumPy confirms" in call(elsewhere, convspec, "verify", "unet.yaml").stdout
    assert "kernel" in call(elsewhere, convspec, "explain", "checkerboard").stdout
    (installed,) = elsewhere.glob("env/lib/*/site-packages/convspec")
    assert files_in(installed) == files_in(source / "convspec")
    assert (installed / "py.typed").exists()


def files_in(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}

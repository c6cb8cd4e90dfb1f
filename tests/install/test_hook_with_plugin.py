"""A plugin in the real pre-commit hook, through `additional_dependencies`. pre-commit installs from a package index."""

import json
import sys

from tests.install.repositories import ROOT, call, commit_everything, released
from tests.support.specs import write

PLUGIN = ROOT / "examples" / "plugin"


def test_additional_dependencies(tmp_path):
    project, spec = tmp_path / "project", (PLUGIN / "antialiased.yaml").read_text()
    hooks = [{"id": "convspec", "additional_dependencies": [str(PLUGIN)]}]
    config = {"repos": [{"repo": str(released(tmp_path / "source")), "rev": "v0.1", "hooks": hooks}]}
    write(project, {".pre-commit-config.yaml": json.dumps(config), "net.yaml": spec})
    commit_everything(project)
    hook = sys.executable, "-m", "pre_commit", "run", "--all-files"

    assert "Passed" in call(project, *hook).stdout

    write(project, {"net.yaml": spec.replace("stride: 2", "stride: 3")})
    done = call(project, *hook, check=False)
    assert done.returncode == 1 and "shape-mismatch" in done.stdout, done.stdout

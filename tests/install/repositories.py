"""Scratch repositories, and programs run in them."""

import os
import shutil
import subprocess

from tests.support import ROOT

# Nothing may lead back to the checkout, nor to a repository whose own hook runs these tests.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHONPATH"))} | {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "PIP_NO_COMPILE": "0",  # pip reads this as "do not compile", which halves the wait
    **{f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


def call(directory, *words, check=True):
    environment = _ENVIRONMENT | {"PRE_COMMIT_HOME": str(directory.parent / "pre-commit")}
    done = subprocess.run(
        words, cwd=directory, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    assert not check or done.returncode == 0, done.stdout
    return done


def commit_everything(directory):
    for words in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        call(directory, "git", *words)


def released(directory):
    """A repository with the working tree's package as its one commit, tagged `v0.1`."""
    shutil.copytree(ROOT / "convspec", directory / "convspec")
    for name in ("pyproject.toml", "README.md", ".gitignore", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, directory)
    commit_everything(directory)
    call(directory, "git", "tag", "v0.1")
    return directory

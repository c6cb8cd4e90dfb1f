"""`[tool.convspec]`."""

import pytest

import convspec
from tests.support.commands import run
from tests.support.specs import BROKEN, PARTIAL, SOUND, WARNED, results, rules_in, write

IGNORE = 'ignore = ["accidental-broadcast"]'


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda table, files: write(tmp_path, {"pyproject.toml": f"[tool.convspec]\n{table}\n", **files})


@pytest.mark.parametrize(
    ("table", "shown"),
    [
        ("", True),
        (IGNORE, False),
        ('select = ["checkerboard"]', False),
        ("select = []", False),
        ('select = ["accidental-broadcast"]', True),
        (f'select = ["accidental-broadcast"]\n{IGNORE}', False),
    ],
)
def test_select_and_ignore(project, table, shown):
    project(f"{table}\nstrict = true", {"net.yaml": WARNED})
    status, [result] = results("check")
    assert (status, rules_in(result)) == (int(shown), ["accidental-broadcast"] * shown)


def test_python_sees_the_same_configuration(project):
    project(IGNORE, {"net.yaml": WARNED})
    assert "accidental-broadcast" not in rules_of(convspec.load("net.yaml"))
    assert "accidental-broadcast" in rules_of(convspec.loads(WARNED))


def rules_of(network):
    return [found.rule for found in convspec.check(network).diagnostics]


def test_the_command_line_overrides_strict(project):
    project("strict = true", {"net.yaml": WARNED})
    assert [run("check", *flag)[0] for flag in ([], ["--no-strict"])] == [1, 0]


def test_each_file_has_the_nearest_table(project):
    files = {"own/pyproject.toml": "[tool.convspec]", "other/pyproject.toml": "[project]\nname = {{ template }}"}
    project(IGNORE, files | dict.fromkeys(("a.yaml", "other/b.yaml", "own/deep/c.yaml"), WARNED))
    assert [rules_in(result) for result in results("check")[1]] == [[], [], ["accidental-broadcast"]]


def test_the_table_does_not_depend_on_the_working_directory(project, tmp_path, monkeypatch):
    project("strict = true", {"own/pyproject.toml": "[tool.convspec]", "net.yaml": WARNED})
    monkeypatch.chdir(tmp_path / "own")
    assert run("check", "../net.yaml")[0] == 1


def test_silencing_rules_never_changes_a_status(project):
    undecided = SOUND.replace("32, 32", "H, 32").replace("kernel: 3", "kernel: 1, repeat: H")
    files = {"a.yaml": BROKEN, "b.yaml": PARTIAL, "c.yaml": undecided, "d.yaml": undecided + "sizes: {H: {min: 1}}"}
    project('select = []\nignore = ["undecided"]', files)
    assert [result["status"] for result in results("check")[1]] == ["error", "partial", "partial", "error"]
    assert run("check", "c.yaml", "--strict")[0] == 1


def test_exclude_holds_in_a_walk_and_in_the_hook_but_not_for_a_named_path(project):
    project('exclude = ["old", "/nets/draft-*.yaml"]', dict.fromkeys(("x/old/a.yaml", "nets/draft-1.yaml"), BROKEN))
    assert results("check") == results("check", "nets") == (0, [])
    assert run("check", "--skip-other", "x/old/a.yaml", "nets/draft-1.yaml") == (0, "")
    assert [run("check", path)[0] for path in ("x/old", "x/old/a.yaml")] == [1, 1]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("ignores = []", "unknown key `ignores`; did you mean `ignore`?"),
        ('ignore = ["chekerboard"]', "did you mean `checkerboard`?"),
        ('select = ["E501"]', "unknown rule `E501`"),
        ('ignore = ["shape-mismatch"]', "is an error"),
        ('ignore = "checkerboard"', "list of strings"),
        ('strict = "false"', "true or false"),
        ("strict = ", "not valid TOML"),
    ],
)
def test_a_bad_table_is_a_usage_error(project, table, words):
    project(table, {"net.yaml": SOUND})
    status, printed = run("check", "net.yaml")
    assert (status, "pyproject.toml" in printed, words in printed) == (2, True, True)


def test_a_table_saved_on_windows_is_read(project):
    project("", {"pyproject.toml": b"\xef\xbb\xbf[tool.convspec]\r\nstrict = true\r\n", "net.yaml": WARNED})
    assert run("check")[0] == 1

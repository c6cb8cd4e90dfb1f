"""Which files are looked at, and which of them are networks."""

import json
import os
import subprocess

import pytest
import yaml

from convspec.project.files import discover
from convspec.readers.yaml import document
from tests.support.commands import run
from tests.support.specs import BROKEN, SOUND, YOLO, results, write


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def found(*paths):
    return [file.path.as_posix() for file in discover(paths)]


def test_a_walk_ignores_what_git_ignores(tmp_path):
    folders = ("", "a/", "a/b/", "a/build/", "build/", "runs/", "runs/keep/", "c d/", ".hidden/")
    write(tmp_path, {f"{folder}{name}.yaml": "" for folder in folders for name in ("x", "y", "top", "#z", "local")})
    subprocess.run(["git", "init", "-q"], check=True)
    ignores = {
        ".gitignore": "\ufeff/top.yaml\r\nbuild/\r\n# x.yaml\n\\#z.yaml\ny.*\n"
        "runs/*\n!runs/keep\n!build/x.yaml\nbad\\\n!\n",
        "a/.gitignore": "!y.yaml\nb/x.yaml\n",
        "a/b/.gitignore": "/y.yaml  \n",
        ".git/info/exclude": "local.yaml\n",
    }
    write(tmp_path, ignores)
    for start in (".", "a", "a/b"):
        command = ["git", "-c", "core.excludesFile=", "ls-files", "-zo", "--exclude-standard", f"{start}/*.yaml"]
        assert sorted(found(start)) == sorted(subprocess.check_output(command, text=True).split("\0")[:-1])


def test_a_tracked_file_is_never_ignored(tmp_path):
    tracked = ["a.yaml", "build/deep/b.yaml", "venv/c.yaml"]
    write(tmp_path, {".gitignore": "*.yaml\nbuild/", **dict.fromkeys([*tracked, "build/d.yaml", "e.yaml"], "")})
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "add", "-f", *tracked], check=True)
    assert found(".") == tracked
    assert found("venv") == ["venv/c.yaml"]


def test_a_repository_inside_another_answers_for_itself(tmp_path):
    write(tmp_path, {".gitignore": "a.yaml", "in/.gitignore": "b.yaml", "in/a.yaml": "", "in/b.yaml": ""})
    for folder in (".", "in"):
        subprocess.run(["git", "init", "-q", folder], check=True)
    assert found(".") == ["in/a.yaml"]


def test_without_git_nothing_in_a_repository_is_ignored(tmp_path, monkeypatch):
    write(tmp_path, {".gitignore": "*.yaml", "a.yaml": ""})
    subprocess.run(["git", "init", "-q"], check=True)
    monkeypatch.setenv("PATH", "")
    assert found(".") == ["a.yaml"]


@pytest.mark.parametrize("in_repository", [False, True])
def test_an_ignored_path_that_is_named_is_checked(tmp_path, in_repository):
    if in_repository:
        subprocess.run(["git", "init", "-q"], check=True)
    write(tmp_path, {".gitignore": "build/", "build/deep/net.yaml": ""})
    assert found(".") == []
    assert found("build") == found("build/deep") == found("build/deep/net.yaml") == ["build/deep/net.yaml"]


def test_ignore_files_above_the_repository_do_not_count(tmp_path):
    write(tmp_path, {".gitignore": "*.yaml", "repo/.git/HEAD": "", "repo/nets/net.yaml": ""})
    assert found("repo/nets") == ["repo/nets/net.yaml"]


def test_a_walk_passes_over_environments_pipes_and_bad_links(tmp_path):
    others = ("env/pyvenv.cfg", "env/a.yaml", "conda/conda-meta/b.json", "web/node_modules/c.yaml", "notes.txt")
    write(tmp_path, dict.fromkeys((*others, "net.YML"), ""))
    os.mkfifo("pipe.yaml")
    for name, target in {"gone.yaml": "nowhere", "loop.yaml": "loop.yaml", "up": ".", "link.yaml": "net.YML"}.items():
        (tmp_path / name).symlink_to(target)
    assert found(".") == ["link.yaml", "net.YML"]


def test_files_come_sorted_and_once(tmp_path):
    write(tmp_path, dict.fromkeys(("b.yaml", "a/z.yaml", "c.yaml"), ""))
    assert found("c.yaml", ".", "./c.yaml", "a") == ["a/z.yaml", "b.yaml", "c.yaml"]


OTHER = {
    "workflow": "on: [push]\njobs:\n  convspec:\n    steps: [{run: convspec check}]\n",
    "manifests": "kind: A\nlayers: 3\n---\nkind: B\ninput: x\n",
    "tags": "backbone: !include a.yaml\nhead: !include b.yaml\n",
    "template": "{{- if .Values.convspec }}\nlayers: {{ .Values.layers }}\n{{- end }}\n",
    "settings": "input: data.csv\nlayers: [64, 32]\n",
    "detector": "backbone: {type: resnet}\nhead: {type: fpn}\n",
    "half-yolo": "backbone: [[1, 2]]\nhead: linear\n",
    "commented-json": '{\n  // tasks\n  "scripts": {\n    "convspec": "convspec check"\n  }\n}\n',
    "ci-job": "stages: [test]\nconvspec:\n  stage: test\n  script: [convspec check]\n",
    "ci-job-with-a-tag": "convspec:\n  script: !reference [.setup, script]\n",
    "script": '{"lint": "ruff check", "convspec": "convspec check"}',
    "versions": "convspec: 0.1.0\nruff: 0.6.0\n",
    "map-style": '{"version": 8, "inputs": ["a.osm"], "layers": [{"id": "bg", "type": "background"}]}',
    "broken-map-style": '{"inputs": ["a.osm"], "layers": [{"id": "bg", "type": "background"},',
    "detector-template": "{% set a = 1 %}\nbackbone:\n  name: {{ backbone }}\nhead:\n  name: {{ head }}\n",
    "yolo-template": YOLO.replace("nc: 2", "nc: {{ classes }}"),
    "scores": "backbone: [[0.1, 0.2], [0.3, 0.4]]\nhead: [[1, 2, 3, 4]]\n",
    "data-set": "nc: 2\nnames: [head, backbone]\n",
    "many-results": json.dumps({"backbone": "r50", "head": "fpn", "losses": [0] * 100_001}, indent=1),
    "results-that-quote-a-spec": json.dumps({"log": "x" * 99_999, "spec": {"convspec": 1, "layers": []}})[:-1],
    "list": "- convspec: 1\n",
    "empty": "",
    "binary": b"\x89PNG\r\n\x1a\n\0\0layers",
}
NETWORKS = {
    "shapes": BROKEN,
    "no-version": SOUND.replace("convspec: 1\n", ""),
    "only-version": "convspec: 1\n",
    "syntax": SOUND + "  - {type: relu\n",
    "syntax-and-no-version": SOUND.replace("convspec: 1\n", "") + "  - {type: relu\n",
    "indented": "# A net\n  convspec: 1\n  layers: [\n",
    "conflict": f"<<<<<<< HEAD\n{SOUND}=======\n",
    "tag": SOUND.replace("kernel: 3", "kernel: !k 3"),
    "json": '{\n    "input": [1, 2],\n    "layers": [{"type": "relu"},\n',
    "json-with-a-comment": '// A net\n{\n  "convspec": 1,\n  "input": [1, 2]\n}\n',
    "json-cut-short": '{"convspec": 1, "input": [1,',
    "json-on-one-line": '{"$schema": "s", "convspec": 1, "input": [1, 3] "layers": []}',
    "braces-after-a-comment": "# A net\n{convspec: 1, input: [1, 3, layers: []}",
    "second-document": f"a: 1\n---\n{SOUND}",
    "yolo-syntax": YOLO + "  - [-1, 1, Conv\n",
    "yolo-misspelt-head": YOLO.replace("head:", "heads:"),
    "yolo-misspelt-backbone": YOLO.replace("backbone:", "backbne:"),
    "yolo-capitals": YOLO.replace("backbone:", "Backbone:").replace("head:", "Head:"),
    "yolo-no-head": YOLO.partition("head:")[0],
    "yolo-no-backbone": "nc: 2\nhead:" + YOLO.partition("head:")[2],
    "yolo-no-headings": YOLO.replace("backbone:\n", "").replace("head:\n", ""),
    "yolo-indented-head": YOLO.replace("head:", "  head:"),
    "yolo-head-as-a-word": YOLO.partition("head:")[0] + "head: Detect\n",
    "yolo-dumped": yaml.dump(yaml.safe_load(YOLO.replace("head:", "haed:"))),
    "doubled-braces": SOUND + "  - {{type: relu}}\n",
    "later-version": SOUND.replace("convspec: 1", "convspec: 2"),
    "all-indented": "convspec:\n  input: [1, 2]\n  layers: [{type: relu}]\n",
    "yolo-twice": f"{YOLO}---\n{YOLO}",
}


@pytest.mark.parametrize("name", OTHER)
def test_another_file_is_skipped_and_counted_unless_it_is_named(tmp_path, name):
    write(tmp_path, {"x.yaml": OTHER[name]})
    status, text = run("check")
    assert (status, text.startswith("0 files checked: no errors; 1 other file skipped\nfor a model")) == (0, True)
    assert run("check", "--skip-other", "x.yaml") == (0, "")
    assert results("check")[1][0]["status"] == "skipped"
    assert run("check", "x.yaml")[0] == 1


@pytest.mark.parametrize("name", NETWORKS)
def test_a_broken_network_is_never_skipped(tmp_path, name):
    write(tmp_path, {"x.yaml": NETWORKS[name]})
    assert run("check")[0] == run("check", "--skip-other", "x.yaml")[0] == 1


def test_a_large_unrelated_file_is_skipped_without_parsing_its_yaml(tmp_path, monkeypatch):
    rows = [{"input": n, "layers": [n]} for n in range(9999)]
    write(tmp_path, {"a.json": json.dumps({"rows": rows}), "b.yaml": "rows:\n" + "".join(f"- {row}\n" for row in rows)})
    monkeypatch.delattr(document, "parse")
    assert [result["status"] for result in results("check")[1]] == ["skipped", "skipped"]


def test_a_large_network_on_one_line_is_found(tmp_path):
    write(tmp_path, {"a.json": json.dumps({"name": "x" * 99999, "input": [1, 2], "layers": [{"type": "relu"}]})})
    assert "no `convspec` key" in run("check")[1]


def test_one_bad_file_does_not_stop_the_rest(tmp_path):
    write(tmp_path, {"a.yaml": NETWORKS["syntax"], "c.yaml": SOUND})
    status, every = results("check", "c.yaml", "b.yaml", "a.yaml")
    assert (status, [result["status"] for result in every]) == (2, ["error", "error", "ok"])
    assert every[1]["diagnostics"][0]["rule"] == "unreadable"


@pytest.mark.parametrize(
    ("text", "rule"),
    [("[" * 100_000, "limit-exceeded"), ("a: [1\n", "yaml-syntax"), ("a: !Ref b\n", "schema")],
    ids=["brackets", "broken", "other"],
)
def test_a_named_file_without_a_networks_keys_gets_its_own_cause(tmp_path, text, rule):
    write(tmp_path, {"x.yaml": text})
    assert [found["rule"] for found in results("check", "x.yaml")[1][0]["diagnostics"]] == [rule]
    assert results("check")[1][0]["status"] == "skipped"


def test_a_misspelt_section_is_pointed_at(tmp_path):
    write(tmp_path, {"x.yaml": NETWORKS["yolo-misspelt-head"]})
    (error,) = results("check")[1][0]["diagnostics"]
    assert (error["line"], error["message"]) == (8, "the file needs the top-level key `head`")


@pytest.mark.parametrize("name", ["-net.yaml", "--set=H.yaml", "-h.yaml", "-nets/a.yaml"])
def test_a_file_name_may_start_with_a_dash(tmp_path, name):
    write(tmp_path, {name: BROKEN})
    for words in (["--skip-other", "--strict", name], ["--", name]):
        status, printed = run("check", *words)
        assert (status, printed.startswith(f"{name}:4")) == (1, True)

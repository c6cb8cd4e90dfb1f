"""The published JSON Schema."""

import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from convspec.layers.registry import builtin_registry
from convspec.readers.spec.schema import schema_text
from tests.support import ROOT
from tests.support.commands import run
from tests.support.specs import errors_of, spec

TEXT = (ROOT / "schemas" / "convspec.schema.json").read_text(encoding="utf-8")
SCHEMA = json.loads(TEXT)
VALIDATOR = Draft202012Validator(SCHEMA)
SPECS = [
    path
    for path in [*sorted(ROOT.glob("examples/**/*.yaml")), ROOT / "tests" / "data" / "version_1.yaml"]
    if "\nconvspec: 1" in "\n" + path.read_text(encoding="utf-8")
]


def test_the_file_is_not_stale():
    is_current = schema_text(builtin_registry()) == TEXT  # pytest would take minutes to show the difference
    assert is_current, "run `make schema`"


def test_the_command_prints_it():
    status, printed = run("schema")
    assert status == 0
    assert json.loads(printed)["properties"] == SCHEMA["properties"]


def test_it_is_a_valid_schema():
    Draft202012Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("path", SPECS, ids=lambda path: path.name)
def test_it_accepts_the_examples(path):
    VALIDATOR.validate(yaml.safe_load(path.read_bytes()))


@pytest.mark.parametrize(
    "text",
    [
        spec("{type: conv2d, filters: 8}"),
        spec("{type: conv2d, filters: 0, kernel: 3}"),
        spec("{type: conv2d, filters: 8, kernel: 3, kernal: 3}"),
        spec("{type: conv2d, filters: 8, kernel: 3, padding: -1}"),
        spec("{type: conv2d, filters: 8, kernel: 3, padding: [[1, 2, 3], 1]}"),
        spec("{type: conv2d, filters: 8, kernel: 3, bias: [1]}"),
        spec("{type: upsample, scale: 2, size: 4}"),
        spec("{type: relu, repeat: -1}"),
        spec("{name: a}"),
        spec("{type: b}", top="blocks: {b: {layers: [{type: dense}]}}"),
        spec("{type: relu}", top="framework: caffe"),
        spec("{type: relu}", top="sises: {}"),
        "convspec: 1\nlayers: [{type: relu}]",
    ],
)
def test_it_refuses_what_the_reader_refuses(text):
    assert not VALIDATOR.is_valid(yaml.safe_load(text))
    assert [found.rule for found in errors_of(text)] == ["schema"]


def test_every_key_and_layer_is_described():
    block = SCHEMA["properties"]["blocks"]["additionalProperties"]
    for owner in (SCHEMA, block, *SCHEMA["$defs"].values()):
        for key, rules in owner["properties"].items():
            assert rules is True or rules["description"], key  # True: described once, for every layer
    assert all(rules.get("description") for name, rules in SCHEMA["$defs"].items() if name != "layer")

"""The published JSON Schema."""

import json

import pytest
import yaml
from jsonschema import Draft202012Validator

import convspec
from convspec.layers.registry import builtin_registry
from convspec.readers.spec.published import schema_text
from tests.readers.spec.spellings import CLEAN, SPELLINGS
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


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace(clean, typed) for clean, typed in SPELLINGS if "!!" not in typed and typed[-5:] != "\n---\n"),
        spec("{name: 0, type: relu, inplace: true}", "{name: null, type: add, from: [0, input], when: 1, repeat: ~}"),
        spec("{type: upsample, scale: 2, size: null}", "{type: upsample, scale: None, size: 4, mode: NEAREST}"),
        spec(
            "{type: conv2d, filters: 1, kernel: 1, activation: null, data_format: channels_first, bias_initializer: a}"
        ),
        spec(
            "{type: dense, c: 1}", top="blocks: {dense: {params: {c: 1}, inputs: , Layers: [{type: dense, units: c}]}}"
        ),
        spec("{type: relu}", top='causal: "no"'),
        spec("{type: dense}", top="BLOCKS: {dense: {layers: [{type: relu}]}}"),
        spec(
            "{type: relu}", top="framework: tf\nlayout: nchw\nname: 50\ncausal: 0\ninputs:\noutputs: ''\nblocks: None"
        ),
        spec(
            "{type: relu}",
            top="sizes: {H: {MIN: 2, multiple-of: 2, max: null}}",
            head="Convspec: 1\ninput: [~, 3, H]\n",
        ),
    ],
)
def test_it_marks_no_spelling_that_the_reader_accepts(text):
    convspec.loads(text)
    VALIDATOR.validate(yaml.safe_load(text))


def test_it_knows_every_other_name_of_every_option():
    for name, found in builtin_registry().types.items():
        aliases = [alias for option in found.cls.declared.values() for alias in option.aliases]
        layer = dict.fromkeys([*aliases, *found.cls.only_as, *map(str.upper, found.cls.declared)], 1) | {"type": name}
        VALIDATOR.validate({"convspec": 1, "input": [1], "layers": [layer]})


def test_every_key_and_layer_is_described():
    block = SCHEMA["properties"]["blocks"]["additionalProperties"]
    layers = [rules for name, rules in SCHEMA["$defs"].items() if name not in ("set", "layer", "options")]
    for owner in (SCHEMA, block, SCHEMA["$defs"]["layer"], *layers):
        for key, rules in owner["properties"].items():
            assert rules is True or rules["description"], key  # True: described once, for every layer
    assert all(rules.get("description") for rules in layers)

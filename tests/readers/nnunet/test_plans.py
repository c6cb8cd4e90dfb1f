import json

import pytest

from convspec import checking
from convspec.diagnostics import NetworkError
from convspec.diagnostics.source import Source
from convspec.readers.detect import NotANetwork
from tests.readers.nnunet.plans import RESIDUAL, check, current, networks, older, reports, text
from tests.support.commands import run


def statuses(source):
    return {name: report.status for name, report in reports(source).items()}


def test_each_configuration_has_a_result_of_its_own():
    source = text(
        base=current(),
        wider={"inherits_from": "base", "patch_size": [12, 20]},
        batched={"inherits_from": "wider", "batch_size": 9},
        orphan={"inherits_from": "bsae"},
        loop={"inherits_from": "loop"},
    )
    assert statuses(source) == {"base": "ok"} | dict.fromkeys(["wider", "batched", "orphan", "loop"], "error")
    found = reports(source)
    assert found["batched"].graph.inputs["input"].shape == (9, 1, 12, 20)
    assert "did you mean `base`?" in found["orphan"].diagnostics[0].message
    assert "loop -> loop" in found["loop"].diagnostics[0].message


def test_a_parent_that_leaves_the_patch_to_its_heirs_has_no_result():
    base = {key: value for key, value in current().items() if key != "patch_size"}
    assert statuses(text(base=base, heir={"inherits_from": "base", "patch_size": [8, 8]})) == {"heir": "ok"}


@pytest.mark.parametrize("make", [current, older])
@pytest.mark.parametrize("kind", ["PlainConvUNet", RESIDUAL])
def test_the_error_points_at_the_patch_and_offers_the_nearest_on_each_axis(make, kind):
    source = text(only=make((13, 22), kind=kind))
    (error,) = reports(source)["only"].diagnostics
    assert Source(source).at(error.span) == "13"
    assert "on axis 0, the nearest to 13 that work are 12 and 16" in error.notes
    assert "on axis 1, the nearest to 22 that work are 16 and 24" in error.notes
    fixed = [json.loads(Source(source).edited(fix.edits).text)["configurations"]["only"] for fix in error.fixes]
    assert [each["patch_size"] for each in fixed[:3]] == [[12, 24], [12, 16], [16, 24]]


def test_a_patch_can_be_kept_by_dropping_a_stride():
    source = text(only=current((12, 20)))
    fix = reports(source)["only"].diagnostics[0].fixes[-1]
    fixed = json.loads(Source(source).edited(fix.edits).text)["configurations"]["only"]
    assert fixed == current((12, 20), [[1, 1], [2, 2], [2, 2], [1, 1]])


@pytest.mark.parametrize("indent", [None, 4])
def test_a_fix_leaves_the_patch_of_a_sound_parent_alone(indent):
    heir = {"inherits_from": "base", "architecture": current(strides=[[1, 1], [5, 2]])["architecture"]}
    source = text(indent, base=current(), heir=heir)
    fix = reports(source)["heir"].diagnostics[0].fixes[0]
    fixed = json.loads(Source(source).edited(fix.edits).text)["configurations"]
    assert fixed == {"base": current(), "heir": heir | {"patch_size": [10, 16]}}


def test_a_patch_that_shrinks_to_one_position_is_too_small():
    (error,) = check(current((4, 8))).diagnostics
    assert (error.rule, error.help) == ("input-too-small", ('write `"patch_size": [4, 16]`',))


def test_sizes_are_multiples_of_the_strides():
    (network,) = networks(text(only=current((13, 22))))
    found = checking.sizes(network).sizes.values
    assert {name: [n for n in range(20) if n in found[name]] for name in found} == {"H": [4, 8, 12, 16], "W": [8, 16]}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"n_stages": 5}, "`features_per_stage` has 4 entries, but the 5 stages of `n_stages` need 5"),
        ({"n_conv_per_stage_decoder": [1] * 4}, "need 3"),
        ({"strides": [[1, 1], [2, 2], [2, 2, 2], [1, 2]]}, "`strides[2]` is for 3 axes, but `patch_size` has 2"),
        ({"conv_op": "torch.nn.Conv3d"}, "`conv_op` is for 3 axes"),
        ({"kernel_sizes": 3.0}, "must be a whole number from 1, not `3.0`"),
        ({"kernel_sizes": [3, 2, 3, 3]}, "no patch size works"),
        ({"kind": RESIDUAL, "n_conv_per_stage": 2}, "`ResidualEncoderUNet` takes no argument `n_conv_per_stage`"),
        ({"nonlin": "torch.nn.GELU"}, "`GELU` takes no argument `inplace`"),
        ({"dropout_op": "torch.nn.Dropout2d"}, "`dropout_op_kwargs` must be an object"),
    ],
)
def test_what_cannot_be_built_is_an_error(changes, words):
    (error,) = check(current(**changes)).diagnostics
    assert error.severity == "error"
    assert words in error.message


def test_an_heirs_architecture_is_not_merged_with_its_parents():
    heir = {"inherits_from": "base", "architecture": {"arch_kwargs": {"strides": [1, 2, 2, 2]}}}
    (error,) = reports(text(base=current(), heir=heir))["heir"].diagnostics
    assert "as a whole" in error.help[0]


@pytest.mark.parametrize(
    ("parent", "key"),
    [(current, "pool_op_kernel_sizes"), (current, "strides"), (older, "strides"), (older, "patchsize")],
)
def test_an_edit_with_no_effect_is_a_warning(parent, key):
    report = reports(text(base=parent(), heir={"inherits_from": "base", key: [1, 3]}))["heir"]
    assert (report.status, [found.rule for found in report.diagnostics]) == ("ok", ["ignored-key"])


@pytest.mark.parametrize(
    "configuration", [current(kind="mine.PlainConvUNet"), older(kind="NexToU"), current(norm_op="mine.Norm")]
)
def test_another_class_is_partial(configuration):
    assert check(configuration).status == "partial"


@pytest.mark.parametrize(
    ("labels", "classes", "foreground"),
    [({"a": 1, "b": "2", "ignore": 3}, 3, 2), ({"whole": [1, 2, 3], "core": [2, 3]}, 2, 3)],
)
def test_channels_and_classes_come_from_the_dataset_beside_it(tmp_path, labels, classes, foreground):
    dataset = {"channel_names": {"0": "T1", "1": "T2"}, "labels": {"background": 0, **labels}}
    (tmp_path / "dataset.json").write_text(json.dumps(dataset))
    plans = tmp_path / "plans.json"
    plans.write_text(text(low=current(), cascade={"inherits_from": "low", "previous_stage": "low"}))
    for name, channels in ("low", 2), ("cascade", 2 + foreground):
        status, shown = run("shapes", plans, "--configuration", name)
        assert status == 0
        assert f"[2, {channels}, 12, 16]" in shown.splitlines()[2]
        assert any("seg_layers.2" in line and f"[2, {classes}, 12, 16]" in line for line in shown.splitlines())


def test_without_a_dataset_the_classes_stay_free():
    assert str(check(current()).graph.outputs["output"].shape[1]) == "classes"


def test_what_only_yaml_allows_is_an_error():
    with pytest.raises(NetworkError, match="not valid JSON"):
        networks(text(None, only=current())[:-1] + ",}")


@pytest.mark.parametrize(
    ("old", "new", "place"), [("{", "// mine\n{", "1:1"), ('Plans",', 'Plans", /* mine */', "2:31")]
)
def test_a_comment_is_named_where_it_is(tmp_path, old, new, place):
    (plans := tmp_path / "plans.json").write_text(text(only=current()).replace(old, new, 1))
    assert f"plans.json:{place}: error[yaml-syntax]: JSON has no comments" in run("check", "--skip-other", plans)[1]


@pytest.mark.parametrize(("encoding", "says"), [("utf-8-sig", "with a byte-order mark"), ("utf-16", "as UTF-16")])
def test_an_encoding_that_nnunet_cannot_load_is_an_error(tmp_path, encoding, says):
    (plans := tmp_path / "plans.json").write_text(text(only=current()), encoding)
    with pytest.raises(ValueError):
        json.loads(plans.read_text("utf-8"))
    status, shown = run("check", "--skip-other", plans)
    assert status == 1 and f"saved {says}" in shown


@pytest.mark.parametrize(
    "other", ['{"configurations": [{"plans_name": "x"}]}', '{"configurations": {"a": {"network_class_name": 1}}}']
)
def test_other_files_with_configurations_are_not_plans(other):
    with pytest.raises(NotANetwork):
        networks(other)


@pytest.mark.parametrize("changes", [{"n_stages": 10**9}, {"n_conv_per_stage": 10**9}])
def test_a_huge_network_is_refused(changes):
    try:
        found = check(current(**changes)).diagnostics
    except NetworkError as error:
        found = error.diagnostics
    assert [each.rule for each in found] == ["limit-exceeded"]


@pytest.mark.parametrize("command", ["check --skip-other", "shapes", "sizes", "draw", "verify"])
@pytest.mark.parametrize("configuration", [{}, current((13, 16)), current(n_stages=3)])
def test_every_command_reports_a_broken_configuration(tmp_path, command, configuration):
    (plans := tmp_path / "plans.json").write_text(text(sound=current(), broken=configuration))
    status, shown = run(*command.split(), plans)
    assert "internal-fault" not in shown
    assert status == (command != "sizes" or configuration != current((13, 16)))

"""Small plans files for the tests."""

import json

from convspec import checking, readers
from convspec.diagnostics.source import Source

PACKAGE = "dynamic_network_architectures"
PLAIN, RESIDUAL = "PlainConvUNet", "ResidualEncoderUNet"
STRIDES = [[1, 1], [2, 2], [2, 2], [1, 2]]
"""They multiply to 4 and 8."""


def current(patch=(12, 16), strides=STRIDES, kind=PLAIN, **changes):
    rank, stages = len(patch), len(strides)
    arguments = {
        "n_stages": stages,
        "features_per_stage": [2 * (stage + 1) for stage in range(stages)],
        "conv_op": f"torch.nn.modules.conv.Conv{rank}d",
        "kernel_sizes": [[3] * rank] * stages,
        "strides": strides,
        "n_blocks_per_stage" if kind == RESIDUAL else "n_conv_per_stage": [1] * stages,
        "n_conv_per_stage_decoder": [1] * (stages - 1),
        "conv_bias": True,
        "norm_op": f"torch.nn.modules.instancenorm.InstanceNorm{rank}d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    } | changes
    architecture = {
        "network_class_name": kind if "." in kind else f"{PACKAGE}.architectures.unet.{kind}",
        "arch_kwargs": arguments,
        "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin", *({"block"} & {*changes})],
    }
    return {"batch_size": 2, "patch_size": [*patch], "normalization_schemes": ["CT"], "architecture": architecture}


def older(patch=(12, 16), kind=PLAIN):
    return {
        "batch_size": 2,
        "patch_size": [*patch],
        "normalization_schemes": ["CT"],
        "UNet_class_name": kind,
        "UNet_base_num_features": 2,
        "unet_max_num_features": 6,
        "n_conv_per_stage_encoder": [1, 2, 1, 1],
        "n_conv_per_stage_decoder": [1, 1, 2],
        "num_pool_per_axis": [2, 3],
        "pool_op_kernel_sizes": STRIDES,
        "conv_kernel_sizes": [[1, 3], [3, 3], [3, 3], [3, 3]],
    }


def text(indent=1, **configurations):
    return json.dumps({"plans_name": "nnUNetPlans", "configurations": configurations}, indent=indent)


def networks(source):
    return readers.read_text(Source(source))


def reports(source):
    return {network.variant: checking.check(network) for network in networks(source)}


def check(configuration, **settings):
    (network,) = networks(text(only=configuration))
    return checking.check(network.with_settings(settings))

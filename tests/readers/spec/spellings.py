"""One spec, and other ways of typing it."""

CLEAN = """\
convspec: 1
framework: pytorch
description: café
input: [1, 3, 32, 32]
layers:
  - type: conv2d
    filters: 8
    kernel: [3, 3]
    padding: same
    bias: false
  - {type: max_pool2d, kernel: 3, stride: 2, ceil_mode: true}
  - {type: flatten, from: prev}
  - {type: dense, units: 10}
"""
SPELLINGS = [
    ("type: conv2d", "type: conv2d"),
    ("type: conv2d", "Type: Conv2D"),
    ("type: conv2d", "type: nn.Conv2d"),
    ("layers:", "LAYERS:"),
    ("pytorch", "PyTorch"),
    ("pytorch", '" pytorch "'),
    ("same", "SAME"),
    ("prev", "Prev"),
    ("max_pool2d", "MaxPooling2D"),
    ("dense, units", "Linear, out_features"),
    ("kernel: [", "kernel_size: ["),
    ("stride", "strides"),
    ("filters", "out_channels"),
    ("bias", "use_bias"),
    ("ceil_mode", "ceil-mode"),
    *(("[3, 3]", form) for form in ("(3, 3)", "(3,3)", "3x3", "3 X 3", "3×3", '"3"', "3.0", "03", '"[3, 3]"')),
    ("[3, 3]", "!!python/tuple [3, 3]"),
    ("[1, 3, 32, 32]", "(1, 3, 32, 32)"),
    ("[1, 3, 32, 32]", "1x3x32x32"),
    *(("convspec: 1", f"convspec: {form}") for form in ('"1"', "1.0")),
    *(("true", form) for form in ("True", "TRUE", "yes", "1")),
    *(("false", form) for form in ("False", "no", "0")),
    ("units: 10", "units: 010"),
    ("units: 10", "units: 1e1"),
    ("units: 10", 'units: "MAX(2, 010)"'),
    ("bias: false", "bias: false\n    stride: None"),
    ("    bias: false", "    <<: {bias: false, filters: 99}"),
    ("    bias: false", "    <<: [{use_bias: false}, {bias: true, kernel_size: 5}]"),
    ("convspec: 1", "# A comment\n---\nconvspec: 1  # another"),
    ("units: 10}\n", "units: 10}\n...\n"),
    ("units: 10}\n", "units: 10}\n---\n"),
    ("units: 10}\n", "units: 10}"),
    ("layers:", "constants:\nblocks:\nlayers:"),
]

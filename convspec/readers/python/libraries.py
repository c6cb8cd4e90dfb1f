"""What is known of libraries. Each pattern is for a full name, in which `()` stands for the result of a call."""

from __future__ import annotations

import re

_KERAS = r"(keras|tf_keras|tensorflow)\.(?!.*(prun|quant))"

LEAVES_ALL = re.compile(
    r"builtins\.(?!(list|dict|set|bytearray)\.)[\w.]+|copy\.deepcopy"
    r"|(csv|datetime|einops|gc|json|math|os|pickle|pprint|re|shutil|time|warnings|yaml)\.[\w.]+|sys\.(exit|std\w+\.\w+)"
    r"|(logging|matplotlib|mlflow|pathlib|PIL|tensorboardX|thop|torchinfo|torchsummary|tqdm|wandb)\..*"
    r"|torch\.(save|vmap|(autograd|export|jit|onnx|optim|utils\.(checkpoint|tensorboard))\..*|nn\.utils\.clip_grad\w+)"
    r"|torch\.nn\.[\w.]+\.(__init__|__call__|forward|load_state_dict|state_dict|zero_grad|keys|no_sync|\w+_parameters)"
    rf"|{_KERAS}[\w.]*\b(__init__|__call__|compile|fit|evaluate|predict|\w+_on_batch|summary|plot_model|count_params"
    r"|save(_model)?|(save|load|get|set)_weights|get_config|to_json|clone_model|export|from_keras_model)"
)
"""It changes no shape in what it is given, be that a layer or data."""

LEAVES_DATA = re.compile(
    r"(?!.*\.(shuffle|put\w*|place|copyto|fill\w*|resize|sort|partition|at|from_config|\w*[^_]_)$)"
    rf"((numpy|pandas|random|sklearn\.metrics|torch|torchvision)\.|{_KERAS}).*|torch\.nn\.init\.\w+"
)
"""It leaves plain data and arrays as they are."""

RESHAPES = re.compile(r"torch\..*\.(resize\w*|(un)?squeeze|t|transpose|swap\w+|as_strided|set)_")
"""It changes the shape of a tensor in place."""

GIVES_ITSELF = re.compile(
    r"torch\.compile|torch\.nn\.[\w.]+\.(to|cuda|cpu|eval|train|requires_grad_|share_memory|apply)|copy\.copy"
)
WRAPS = re.compile(rf"(torch\.nn\.(?!utils|.*quant)|{_KERAS}(?!.*(callbacks|optimizers)))([\w.]+\.)?[A-Z]\w*")
"""A framework's layer, which keeps the layers that it is given."""

GIVES_PARTS = re.compile(
    rf"(torch\.nn\.|{_KERAS})[\w.]+\.((named_)?(modules|children|parameters|buffers)|items|values"
    r"|get_(submodule|parameter|layer))"
)
COLLECTS = re.compile(
    r"builtins\.(list|tuple|set|dict|sorted|reversed|iter|enumerate|zip|filter|map|max|min|sum|next)|itertools\.[\w.]+"
    r"|collections\.\w+|types\.SimpleNamespace|argparse\.Namespace|tqdm\.[\w.]*tqdm"
)
"""It gives a container of its arguments' items, or one of them."""
CONTAINER_METHOD = re.compile(r"(builtins\.(list|tuple|set|dict)|(collections|omegaconf)\.[\w.]+)\.[a-z_]\w*")

WRITES_FILES = re.compile(r".*\b(\w*dump|save\w*|write\w*|to_(csv|json|pickle)|os\.system)|(shutil|subprocess)\..*")

SETS_UP = re.compile(
    r"sys\.(path|modules|argv)\.|os\.(environ\.(?!get|copy|items)|chdir|putenv)|site\.|.*(load_dotenv|regist)"
    r"|(torch|timm|keras|tensorflow)\..*set_(default|image_data_format|floatx|fused|layer_config|exportable)"
)
"""By its start: it changes a library in a way that can change which model is built."""
NO_SETTING = re.compile(r"(?i).*(cuda|backends|rcParams|wandb|sys\.std|sys\.excepthook|HASHSEED)")

# Python reports all that these read, and nothing in them depends on the clock or on chance, but for `UNSEEN_PARTS`.
_SEEN = """__future__ abc argparse ast bisect builtins collections configparser contextlib copy copyreg csv dataclasses
decimal enum fractions functools glob heapq inspect io itertools json logging math numbers operator os pathlib pickle
pprint re shutil string sys textwrap tomllib types typing warnings weakref
attr attrs easydict einops numpy omegaconf packaging PIL six tqdm typing_extensions yacs yaml
convspec keras tensorflow tf_keras torch torchvision timm monai segmentation_models_pytorch transformers diffusers
lightning pytorch_lightning"""
UNSEEN_PARTS = {
    "numpy": ("random",),
    "torchvision": ("io",),
    "keras": ("random",),
    "tensorflow": ("data", "io", "random", "saved_model", "train"),
}


def is_seen(name: str) -> bool:
    """Whether a result that rests on it may be cached."""
    top, part, *_ = *name.split("."), ""
    return top in _SEEN.split() and part not in UNSEEN_PARTS.get(top, ())


def is_random(name: str) -> bool:
    return not {"random", "secrets"}.isdisjoint(name.split(".")[:2])

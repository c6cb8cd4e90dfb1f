"""Published models, by library. Each is built with random weights, so nothing is downloaded."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

IMAGE, SOUND = (1, 3, "H", "W"), (1, "L")


class Model(NamedTuple):
    name: str
    family: str
    build: Callable[[], Any]
    input: tuple[int | str, ...] = IMAGE
    usual: int = 224
    """A size that it was designed for."""


def timm() -> Iterator[Model]:
    import timm

    for family in timm.list_modules():
        for name in timm.list_models(module=family):
            usual = getattr(timm.get_pretrained_cfg(name), "input_size", (224,))[-1]
            yield Model(name, family, partial(timm.create_model, name), usual=usual)


def torchvision() -> Iterator[Model]:
    from torchvision import models

    for package, shape, options in [
        (models, IMAGE, {}),
        (models.segmentation, IMAGE, {"weights_backbone": None}),
        (models.video, (1, 3, 16, "H", "W"), {}),
    ]:
        for name in models.list_models(package):
            family = models.get_model_builder(name).__module__
            quick = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
            yield Model(name, family, partial(models.get_model, name, **options, **quick), shape)


def segmentation_models_pytorch() -> Iterator[Model]:
    import segmentation_models_pytorch as smp

    for name in smp.MODEL_ARCHITECTURES_MAPPING.keys() - {"dpt"}:
        for encoder in ("resnet18", "mobilenet_v2", "efficientnet-b0", "mit_b0"):
            yield Model(f"{name}-{encoder}", name, partial(smp.create_model, name, encoder, None), usual=256)


def spandrel() -> Iterator[Model]:
    import spandrel.architectures as package
    import torch

    for each in pkgutil.iter_modules(package.__path__):
        module = importlib.import_module(f"{package.__name__}.{each.name}")
        for name, kind in inspect.getmembers(module, inspect.isclass):
            if issubclass(kind, torch.nn.Module):
                yield Model(name, each.name, kind, usual=64)


def monai() -> Iterator[Model]:
    from monai.networks import nets

    known = {"spatial_dims": 2, "in_channels": 3, "n_input_channels": 3, "out_channels": 2, "num_classes": 2}
    known |= {"channels": (8, 16, 32), "strides": (2, 2), "img_size": 64, "patch_size": 16, "in_shape": (3, 64, 64)}
    for name, kind in {kind.__name__: kind for _, kind in inspect.getmembers(nets, inspect.isclass)}.items():
        parameters = inspect.signature(kind).parameters
        needed = {key for key, each in parameters.items() if each.default is each.empty}
        options = {key: known[key] for key in known if key in needed or (key in [*known][:3] and key in parameters)}
        if "spatial_dims" in options:
            yield Model(name, kind.__module__, partial(kind, **options), usual=64)


def transformers() -> Iterator[Model]:
    import transformers
    from transformers.models.auto import modeling_auto as auto

    def build(kind: str) -> Any:
        config = transformers.AutoConfig.for_model(kind)
        if "num_hidden_layers" in vars(config) and not {"depths", "out_indices", "stage_names"} & vars(config).keys():
            config.num_hidden_layers = 1
        return transformers.AutoModel.from_config(config)

    for kinds, shape, usual in [
        (auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES, IMAGE, 224),
        (auto.MODEL_FOR_CTC_MAPPING_NAMES, SOUND, 4_000),
    ]:
        for kind in kinds:
            yield Model(kind, kind, partial(build, kind), shape, usual)


def pytorchcv() -> Iterator[Model]:
    from pytorchcv import model_provider

    for name, build in model_provider._models.items():
        yield Model(name, build.__module__, build, usual=32 if "cifar" in name or "svhn" in name else 224)


def vit_pytorch() -> Iterator[Model]:
    import vit_pytorch as package

    known = {"image_size": 64, "patch_size": 8, "num_classes": 2, "dim": 32, "depth": 1, "heads": 2, "mlp_dim": 32}
    for each in pkgutil.iter_modules(package.__path__):
        try:
            module = importlib.import_module(f"{package.__name__}.{each.name}")
        except ImportError:
            continue
        for name, kind in inspect.getmembers(module, inspect.isclass):
            if kind.__module__ == module.__name__ and "num_classes" in (wanted := inspect.signature(kind).parameters):
                options = {key: value for key, value in known.items() if key in wanted}
                yield Model(f"{each.name}.{name}", each.name, partial(kind, **options), usual=64)


LIBRARIES = {
    each.__name__: each
    for each in (timm, torchvision, segmentation_models_pytorch, spandrel, monai, transformers, pytorchcv, vit_pytorch)
}

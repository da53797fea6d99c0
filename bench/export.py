"""Exports benchmark models to ONNX, each with seeded inputs and ONNX Runtime's outputs for them."""

import argparse
import shutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from torch import nn

from suite import PRETRAINED, SUITE, Case

Tensors = dict[str, torch.Tensor]


def images(batch: int) -> Tensors:
    """Noise with detail at several scales. White noise would give every image the same pooled features."""
    octaves = [nn.functional.interpolate(torch.randn(batch, 3, n, n), 224, mode="bilinear") for n in (7, 28, 224)]
    return {"x": 0.7 * torch.stack(octaves).sum(0)}


def tokens(batch: int) -> Tensors:
    """128 tokens, of which the last few are padding, so that the mask matters."""
    mask = (torch.arange(128) < 120).long().repeat(batch, 1)
    ids = torch.randint(1000, 30000, (batch, 128)) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": torch.zeros_like(ids)}


class Bert(nn.Module):
    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        config = transformers.BertConfig(num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width)
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor) -> object:
        return self.bert(input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids)[0]


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(input_size=128, hidden_size=256, num_layers=2, batch_first=True)

    def forward(self, x: torch.Tensor) -> object:
        return self.lstm(x)[0]


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4))


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], nn.Module]
    inputs: Callable[[int], Tensors] = images
    dynamic_axes: tuple[str, ...] = ("batch",)


SEQUENCE_AXES = ("batch", "length")
RECIPES = {
    "resnet50": Recipe(torchvision.models.resnet50),
    "resnet18": Recipe(torchvision.models.resnet18),
    "densenet121": Recipe(torchvision.models.densenet121),
    "mobilenetv2": Recipe(torchvision.models.mobilenet_v2),
    "mobilenetv3": Recipe(torchvision.models.mobilenet_v3_small),
    "efficientnet_b0": Recipe(torchvision.models.efficientnet_b0),
    "shufflenetv2": Recipe(torchvision.models.shufflenet_v2_x1_0),
    "convnext_tiny": Recipe(torchvision.models.convnext_tiny),
    "vit_small": Recipe(lambda: timm.create_model("vit_small_patch16_224")),
    "minilm": Recipe(lambda: Bert(layers=6, width=384), tokens, SEQUENCE_AXES),
    "bert_base": Recipe(lambda: Bert(layers=12, width=768), tokens, SEQUENCE_AXES),
    "lstm": Recipe(Lstm, lambda batch: {"x": torch.randn(batch, 100, 128)}, SEQUENCE_AXES),
    "mlp": Recipe(mlp, lambda batch: {"x": torch.randn(batch, 32)}),
    "resnet50_pretrained": Recipe(lambda: timm.create_model("resnet50.a1_in1k", pretrained=True)),
}


def randomise_weights(model: nn.Module) -> None:
    """Replaces the initial zeros and ones, behind which a dropped bias or a whole dropped branch would hide."""
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(module, nn.BatchNorm2d) and name == "bias":
                # Most units stay active. With half of them off, a deep random network amplifies rounding errors.
                parameter.normal_(0.7, 0.3)
            elif isinstance(module, nn.BatchNorm2d | nn.LayerNorm) and name == "weight":
                parameter.uniform_(0.5, 1.2)
            elif isinstance(module, nn.Conv2d | nn.Linear | nn.LSTM) and name.startswith("weight"):
                parameter.normal_(0, parameter[0].numel() ** -0.5)
            elif name == "layer_scale":
                parameter.uniform_(0.1, 0.5)
            else:
                parameter.normal_(0, 0.1)


def calibrate_batch_norms(model: nn.Module, inputs: Tensors) -> None:
    """Sets the running statistics to those of real activations, as training would, so every layer is well scaled."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        model(*inputs.values())
    model.eval()


def write_model(case: Case, recipe: Recipe) -> None:
    model = recipe.build().eval()
    # A batch of one would be taken for a constant.
    example = recipe.inputs(2)
    if case.architecture not in PRETRAINED:
        randomise_weights(model)
        calibrate_batch_norms(model, example)
    axes = dict(enumerate(recipe.dynamic_axes))
    if case.name.endswith(".dynamo"):
        options = {"dynamo": True, "external_data": False, "dynamic_shapes": [axes] * len(example), "verbose": False}
    else:
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": dict.fromkeys([*example, "y"], axes)}
    torch.onnx.export(
        model, tuple(example.values()), case.model, input_names=list(example), output_names=["y"], **options
    )


def export(case: Case) -> None:
    torch.manual_seed(0)
    if case.architecture == "minilm_pretrained":
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), case.model)
        tensors = tokens(1)
    else:
        recipe = RECIPES[case.architecture]
        write_model(case, recipe)
        tensors = recipe.inputs(1)
    inputs = {name: tensor.numpy() for name, tensor in tensors.items()}
    session = onnxruntime.InferenceSession(case.model)
    names = [output.name for output in session.get_outputs()]
    np.savez(case.inputs, **inputs)
    np.savez(case.expected, **dict(zip(names, session.run(names, inputs), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="the folder to write to")
    parser.add_argument("models", nargs="*", default=SUITE, help="default: the whole suite")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in args.models:
        print(f"exporting {name}", file=sys.stderr)
        with torch.no_grad():
            export(Case(name, args.cache))


if __name__ == "__main__":
    main()

"""Exports benchmark models to ONNX, each with seeded inputs and ONNX Runtime's outputs for them."""

import argparse
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from torch import nn

from engines import save_expected
from recipes import RECIPES, Recipe, Tensors, tokens
from suite import PRETRAINED, SUITE, Case

BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d


def randomise_weights(model: nn.Module) -> None:
    """Replaces the initial zeros and ones, behind which a dropped bias or a whole dropped branch would hide."""
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(module, BatchNorm) and name == "bias":
                # Most units stay active. With half of them off, a deep random network amplifies rounding errors.
                parameter.normal_(0.7, 0.3)
            elif isinstance(module, BatchNorm | nn.LayerNorm) and name == "weight":
                parameter.uniform_(0.5, 1.2)
            elif isinstance(module, nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Linear | nn.RNNBase) and name.startswith(
                "weight"
            ):
                parameter.normal_(0, parameter[0].numel() ** -0.5)
            elif name == "layer_scale":
                parameter.uniform_(0.1, 0.5)
            else:
                parameter.normal_(0, 0.1)


def calibrate_batch_norms(model: nn.Module, inputs: Tensors) -> None:
    """Sets the running statistics to those of real activations, as training would, so every layer is well scaled."""
    norms = [module for module in model.modules() if isinstance(module, BatchNorm)]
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
        tensors = recipe.inputs(recipe.batch)
    np.savez(case.inputs, **{name: tensor.numpy() for name, tensor in tensors.items()})
    save_expected(case)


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

"""Exports narrow versions of models whose shapes are hard to infer, with every size that can vary left symbolic."""

import argparse
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
import transformers
from torch import Tensor, nn

from suite import Case

Example = list[tuple[Tensor, dict[int, str]]]  # Each input, with the names of its dynamic axes.
IMAGE_AXES = {0: "N", 2: "H", 3: "W"}


class UNet(nn.Module):
    """With `pads`, each level is padded to the size of its skip connection, so that any size of image fits."""

    def __init__(self, pads: bool) -> None:
        super().__init__()
        self.pads = pads
        self.down = nn.ModuleList(nn.Conv2d(channels, 4, 3, padding=1) for channels in (3, 4, 4, 4))
        self.up = nn.ModuleList(nn.Conv2d(8, 4, 3, padding=1) for _ in range(3))
        self.grow = nn.ConvTranspose2d(4, 4, 2, 2)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for conv in self.down:
            x = conv(nn.functional.max_pool2d(x, 2) if skips else x).relu()
            skips.append(x)
        for conv, skip in zip(self.up, skips[-2::-1], strict=True):
            x = self.grow(x)
            if self.pads:
                rows, columns = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
                x = nn.functional.pad(x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])
            x = conv(torch.cat([x, skip], 1))
        return x


class CachedGpt2(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gpt = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=32, n_head=4, vocab_size=50))

    def forward(self, ids: Tensor, mask: Tensor, keys: Tensor, values: Tensor) -> object:
        cache = transformers.DynamicCache()
        cache.update(keys, values, 0)
        result = self.gpt(input_ids=ids, attention_mask=mask, past_key_values=cache, use_cache=True)
        return result.logits, result.past_key_values.layers[0].keys


class WhisperDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = {"layers": 1, "attention_heads": 4, "ffn_dim": 32}
        both = {f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in sizes.items()}
        self.decoder = transformers.WhisperModel(transformers.WhisperConfig(d_model=32, **both)).decoder

    def forward(self, ids: Tensor, audio: Tensor) -> object:
        # Without a mask the decoder calls torch.diff, which only the newer exporter has.
        mask = torch.ones_like(ids) if torch.jit.is_tracing() else None
        return self.decoder(input_ids=ids, attention_mask=mask, encoder_hidden_states=audio, use_cache=False)[0]


class Detr(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        backbone = transformers.ResNetConfig(
            embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1, 1, 1, 1], out_features=["stage4"]
        )
        sizes = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "d_model": 32}
        own_backbone = {"use_timm_backbone": False, "use_pretrained_backbone": False, "backbone": None}
        self.detr = transformers.DetrModel(transformers.DetrConfig(backbone_config=backbone, **own_backbone, **sizes))

    def forward(self, x: Tensor) -> object:
        return self.detr(x)[0]


def image(height: int, width: int) -> Example:
    return [(torch.randn(2, 3, height, width), IMAGE_AXES)]


def ids(length: int, name: str) -> Example:
    return [(torch.ones(2, length, dtype=torch.long), {0: "N", 1: name})]


def past() -> Example:
    return [(torch.randn(2, 4, 5, 8), {0: "N", 2: "P"})]


RECIPES: dict[str, Callable[[], tuple[nn.Module, Example]]] = {
    "unet": lambda: (UNet(pads=False), image(64, 96)),
    "unetpad": lambda: (UNet(pads=True), image(67, 93)),
    "shuffle": lambda: (torchvision.models.shufflenet_v2_x0_5(), image(96, 128)),
    "detr": lambda: (Detr(), image(96, 128)),
    "gpt2": lambda: (CachedGpt2(), ids(3, "S") + ids(8, "T") + past() + past()),
    "whisper": lambda: (WhisperDecoder(), [*ids(5, "S"), (torch.randn(2, 7, 32), {0: "N", 1: "E"})]),
}


def export(case: Case) -> None:
    model, example = RECIPES[case.architecture]()
    tensors, axes = zip(*example, strict=True)
    names = [f"i{index}" for index in range(len(example))]
    if case.name.endswith(".dynamo"):
        options = {"dynamo": True, "dynamic_shapes": axes, "external_data": False, "verbose": False}
    else:
        options = {"dynamo": False, "dynamic_axes": dict(zip(names, axes, strict=True))}
    torch.onnx.export(model.eval(), tensors, case.model, input_names=names, opset_version=18, **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="the folder to write to")
    parser.add_argument("models", nargs="+")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in args.models:
        print(f"exporting {name}", file=sys.stderr)
        export(Case(name, args.cache))


if __name__ == "__main__":
    main()

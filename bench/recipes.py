"""How each benchmark model and its inputs are made."""

from collections.abc import Callable
from dataclasses import dataclass

import timm
import torch
import torchvision
import transformers
from torch import nn

Tensors = dict[str, torch.Tensor]


def images(batch: int, height: int = 224, width: int = 224) -> Tensors:
    """Noise with detail at several scales. White noise would give every image the same pooled features."""
    octaves = [
        nn.functional.interpolate(torch.randn(batch, 3, n, n), (height, width), mode="bilinear") for n in (7, 28, 224)
    ]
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


class Gru(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(input_size=80, hidden_size=192, num_layers=2, batch_first=True, bidirectional=True)

    def forward(self, x: torch.Tensor) -> object:
        return self.gru(x)[0]


class Text(nn.Module):
    def __init__(self, config: object) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_config(config)

    def forward(self, x: torch.Tensor) -> object:
        return self.model(x, attention_mask=(x > 0).long())[0]


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)

    def forward(self, x: torch.Tensor) -> object:
        return self.model(x)["out"]


class SsdLite(nn.Module):
    """The detector's scores and box offsets, without the choice among boxes."""

    def __init__(self) -> None:
        super().__init__()
        self.model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)

    def forward(self, x: torch.Tensor) -> object:
        return torch.cat(list(self.model.head(list(self.model.backbone(x).values())).values()), -1)


def audio_net() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs, taps, stride in [(1, 64, 80, 4), (64, 64, 3, 1), (64, 128, 5, 1), (128, 256, 3, 1)]:
        layers += [nn.Conv1d(inputs, outputs, taps, stride), nn.BatchNorm1d(outputs), nn.ReLU(), nn.MaxPool1d(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(256, 35))


@dataclass(frozen=True)
class Recipe:
    build: Callable[[], nn.Module]
    inputs: Callable[[int], Tensors] = images
    dynamic_axes: tuple[str, ...] = ("batch",)
    batch: int = 1


SEQUENCE_AXES = ("batch", "length")


def image_recipe(build: Callable[[], nn.Module], batch: int, height: int, width: int) -> Recipe:
    return Recipe(build, lambda count: images(count, height, width), batch=batch)


def text_recipe(config: object, batch: int, length: int) -> Recipe:
    return Recipe(
        lambda: Text(config), lambda count: {"x": torch.randint(1000, 30000, (count, length))}, SEQUENCE_AXES, batch
    )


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
    "googlenet": image_recipe(lambda: torchvision.models.googlenet(aux_logits=False, init_weights=False), 1, 227, 301),
    "resnext50": image_recipe(torchvision.models.resnext50_32x4d, 2, 199, 199),
    "regnet_y": image_recipe(torchvision.models.regnet_y_800mf, 8, 160, 160),
    "squeezenet": image_recipe(torchvision.models.squeezenet1_1, 32, 97, 97),
    "mnasnet": image_recipe(torchvision.models.mnasnet1_0, 4, 175, 233),
    "lraspp": image_recipe(Segmenter, 1, 321, 481),
    "ssdlite": image_recipe(SsdLite, 1, 320, 320),
    "r3d_18": Recipe(torchvision.models.video.r3d_18, lambda batch: {"x": torch.randn(batch, 3, 8, 56, 56)}),
    "audio_net": Recipe(audio_net, lambda batch: {"x": torch.randn(batch, 1, 16000)}, batch=2),
    "distilbert": text_recipe(transformers.DistilBertConfig(), 1, 7),
    "electra_small": text_recipe(transformers.ElectraConfig(), 32, 24),
    "gpt2_4": text_recipe(transformers.GPT2Config(n_layer=4, n_embd=512, n_head=8, use_cache=False), 1, 512),
    "gru": Recipe(Gru, lambda batch: {"x": torch.randn(batch, 50, 80)}, SEQUENCE_AXES, batch=16),
}

"""Trains the sample classifier, and writes it next to this script with a sample input and the class names.

It needs PyTorch and onnx, and the data from Debian's dataset-fashion-mnist package. Fashion-MNIST is by Han Xiao,
Kashif Rasul and Roland Vollgraf of Zalando Research, under the MIT licence.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import torch
from torch import nn

CLASSES = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
BATCH = 128


def load_split(folder: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Images of shape [N,1,28,28] scaled to 0..1, and their classes."""

    def read_idx(name: str, header_bytes: int) -> torch.Tensor:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=header_bytes))

    return read_idx("images-idx3", 16).reshape(-1, 1, 28, 28) / 255, read_idx("labels-idx1", 8).long()


def build_classifier() -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs, stride in ((1, 16, 2), (16, 32, 1), (32, 48, 2), (48, 64, 1)):
        layers += [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(CLASSES)))


def train(model: nn.Module, images: torch.Tensor, classes: torch.Tensor, epochs: int) -> None:
    steps = len(images) // BATCH
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=epochs * steps)
    for epoch in range(epochs):
        for batch in torch.randperm(len(images))[: steps * BATCH].split(BATCH):
            loss = nn.functional.cross_entropy(model(images[batch]), classes[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}", flush=True)


def export(model: nn.Sequential, sample: torch.Tensor, path: Path) -> None:
    torch.onnx.export(
        model.append(nn.Softmax(dim=1)),
        (sample,),
        path,
        dynamo=False,
        opset_version=17,
        # Keeps BatchNormalization as nodes, for tinfer's optimizer to fold.
        do_constant_folding=False,
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "N"}, "probabilities": {0: "N"}},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()

    torch.manual_seed(0)
    model = build_classifier().to(memory_format=torch.channels_last)
    train(model, *load_split(args.data, "train"), args.epochs)
    model.eval().requires_grad_(False).to(memory_format=torch.contiguous_format)
    images, classes = load_split(args.data, "t10k")
    predictions = torch.cat([model(batch).argmax(1) for batch in images.split(BATCH)])
    print(f"test accuracy: {(predictions == classes).float().mean():.2%}")

    folder = Path(__file__).parent
    export(model, images[:1], folder / "fashion_mnist.onnx")
    np.save(folder / "ankle_boot.npy", images[:1].numpy())
    (folder / "fashion_mnist_labels.txt").write_text("\n".join(CLASSES) + "\n")


if __name__ == "__main__":
    main()

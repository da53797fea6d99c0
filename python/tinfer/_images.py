"""Images as inputs: decoding, and the steps from pixels to the array that a model takes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tinfer import _core


def load_image(source: str | os.PathLike[str] | bytes) -> NDArray[np.uint8]:
    """A PNG or JPEG, from its path or its content, as an upright [H,W,C] array: C is 1 for grey and 3 for RGB."""
    return _core.load_image(source if isinstance(source, bytes) else os.fsdecode(source))


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """What torchvision's Resize, CenterCrop, ToTensor and Normalize give on a Pillow image. Call it on an image."""

    channels: int = 0
    """1 or 3, to convert between grey and colour; 0 keeps the image's own."""
    resize: int | tuple[int, int] | None = None
    """The length of the shorter side, or (height, width)."""
    crop: int | tuple[int, int] | None = None
    bgr: bool = False
    scale: float = 1.0
    """Each byte becomes `(byte * scale - mean) / std`."""
    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    channels_last: bool = False
    dtype: DTypeLike = np.float32

    @classmethod
    def imagenet(cls, **changes: Any) -> "Preprocessing":
        """The usual steps of models trained on ImageNet, with any fields changed."""
        statistics = {"scale": 1 / 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
        fields: dict[str, Any] = {"channels": 3, "resize": 256, "crop": 224, **statistics, **changes}
        return cls(**fields)

    def __call__(self, image: str | os.PathLike[str] | bytes | ArrayLike) -> NDArray[Any]:
        """The CHW or HWC array for what `load_image` takes, or for uint8 pixels of shape [H,W], [H,W,1] or [H,W,3]."""
        pixels = load_image(image) if isinstance(image, str | bytes | os.PathLike) else np.atleast_3d(image)
        return _core.preprocess(pixels, self)

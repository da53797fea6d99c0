"""Exports a causal language model with its KV cache as inputs and outputs, named as in Optimum's published files."""

import argparse
import warnings
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn

TOKEN_INPUTS = ["input_ids", "attention_mask", "position_ids"]


class CachedDecoder(nn.Module):
    """Takes and gives the cache as plain tensors: the keys and then the values of each layer."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, index)
            # The update joined them to an empty tensor, which would leave a Concat of one input in the file.
            cache.layers[index].keys, cache.layers[index].values = keys, values
        logits = self.model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def export_decoder(model: transformers.PreTrainedModel, path: Path) -> None:
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    head_size = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
    caches = [f"{layer}.{kind}" for layer in range(config.num_hidden_layers) for kind in ("key", "value")]
    past, present = [f"past_key_values.{name}" for name in caches], [f"present.{name}" for name in caches]
    tokens = torch.ones(2, 3, dtype=torch.long)
    example = (
        tokens,
        torch.ones(2, 8, dtype=torch.long),
        tokens + 4,
        *(torch.randn(2, heads, 5, head_size) for _ in past),
    )
    axes = {
        **{name: {0: "batch_size", 1: "sequence_length"} for name in ("input_ids", "position_ids", "logits")},
        "attention_mask": {0: "batch_size", 1: "total_sequence_length"},
        **{name: {0: "batch_size", 2: "past_sequence_length"} for name in past},
        **{name: {0: "batch_size", 2: "total_sequence_length"} for name in present},
    }
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            CachedDecoder(model).eval(),
            example,
            path,
            input_names=TOKEN_INPUTS + past,
            output_names=["logits", *present],
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )


def export_pretrained(name: str, path: Path) -> None:
    export_decoder(transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the model's name on the Hugging Face hub, such as openai-community/gpt2")
    parser.add_argument("path", type=Path, help="the file to write")
    args = parser.parse_args()
    args.path.parent.mkdir(parents=True, exist_ok=True)
    export_pretrained(args.name, args.path)


if __name__ == "__main__":
    main()

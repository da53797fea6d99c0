"""Fetches or exports the files of the model check, each with the inputs that the check gives it."""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.float16 import convert_float_to_float16
from sklearn.datasets import load_sample_image
from torch import Tensor, nn

from export_decoder import export_pretrained
from language_model import SOURCE as SMOLLM2
from language_model import make_language_model
from suite import Arrays, Case

MINILM = "Xenova/all-MiniLM-L6-v2"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
WHISPER = "openai/whisper-tiny"
T5 = "google-t5/t5-small"
GPT2 = "openai-community/gpt2"
SILERO = "silero-vad==6.3"

SENTENCE = "The quick brown fox jumps over the lazy dog, and then it runs away."
PHONEMES = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ðˈɛn ɪt ɹˈʌnz ɐwˈeɪ."  # noqa: RUF001
SAMPLE_RATE = 16000


class Call(nn.Module):
    """Calls `model` with the named arguments, and keeps its first `results`."""

    def __init__(self, model: nn.Module, names: list[str], results: int) -> None:
        super().__init__()
        self.model, self.names, self.results = model, names, results

    def forward(self, *tensors: Tensor) -> object:
        return self.model(**dict(zip(self.names, tensors, strict=True)))[: self.results]


class Decoder(nn.Module):
    """The half of an encoder-decoder that scores the token after `input_ids`."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, encoded: Tensor) -> object:
        mask = torch.ones_like(input_ids)
        result = self.model(
            decoder_input_ids=input_ids, decoder_attention_mask=mask, encoder_outputs=(encoded,), use_cache=False
        )
        return (result.logits[:, -1],)


def export(case: Case, model: nn.Module, inputs: Arrays, outputs: list[str], varying: tuple[int, ...]) -> Arrays:
    """The batch and the `varying` axes of each input stay symbolic."""
    axes = {name: {0: "N"} | {axis: f"{name}_{axis}" for axis in varying} for name in inputs}
    if "attention_mask" in axes:
        axes["attention_mask"] = axes["input_ids"]
    torch.onnx.export(
        Call(model, list(inputs), len(outputs)).eval(),
        tuple(map(torch.from_numpy, inputs.values())),
        case.model,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    return inputs


def fetch(case: Case, repository: str, file: str) -> None:
    case.model.symlink_to(Path(hf_hub_download(repository, file)).resolve())


def fetch_json(repository: str, file: str) -> dict[str, dict]:  # type: ignore[type-arg]
    return dict(json.loads(Path(hf_hub_download(repository, file)).read_text()))


def photograph(height: int, width: int) -> Arrays:
    pixels = torch.tensor(load_sample_image("china.jpg")).permute(2, 0, 1)[None] / 127.5 - 1
    return {"pixel_values": torchvision.transforms.functional.resize(pixels, [height, width]).contiguous().numpy()}


def piper_inputs() -> Arrays:
    """The first and last scales are those of the noise, which is turned off."""
    table = fetch_json(PIPER[0], PIPER[1] + ".json")["phoneme_id_map"]
    ids = [table[symbol][0] for symbol in "_".join(f"^{PHONEMES}$")]
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.array([0, 1, 0], np.float32)}


def speech() -> np.ndarray:
    """SENTENCE, as the Piper voice says it."""
    wave = onnxruntime.InferenceSession(hf_hub_download(*PIPER)).run(None, piper_inputs())[0].ravel()
    rate = fetch_json(PIPER[0], PIPER[1] + ".json")["audio"]["sample_rate"]
    return np.fft.irfft(np.fft.rfft(wave), len(wave) * SAMPLE_RATE // rate).astype(np.float32)[None]


def minilm(file: str, case: Case) -> Arrays:
    fetch(case, MINILM, file)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=hf_hub_download(MINILM, "tokenizer.json"))
    ids = np.array([tokenizer(f"{SENTENCE} " * 7, padding="max_length", max_length=128)["input_ids"]])
    return {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}


def minilm_half(case: Case) -> Arrays:
    try:
        return minilm("onnx/model_fp16.onnx", case)
    except OSError:
        inputs = minilm("onnx/model.onnx", case)
        model = convert_float_to_float16(onnx.load(case.model), keep_io_types=True)
        case.model.unlink()
        onnx.save(model, case.model)
        case.note.write_text("the published file could not be had, so the float32 one was converted")
        return inputs


def vit(case: Case) -> Arrays:
    model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return export(case, model, photograph(224, 224), ["logits"], ())


def detr(case: Case) -> Arrays:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return export(case, model, photograph(480, 640), ["logits", "boxes"], (2, 3))


def whisper_encoder(case: Case) -> Arrays:
    model = transformers.AutoModel.from_pretrained(WHISPER).encoder
    features = transformers.WhisperFeatureExtractor()(speech()[0], sampling_rate=SAMPLE_RATE, return_tensors="np")
    return export(case, model, dict(features), ["encoded"], ())


def whisper_decoder(case: Case) -> Arrays:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    prompt = np.array([[50258, 50259, 50359, 50363]])  # Start, English, transcribe, no timestamps.
    inputs = {"input_ids": prompt, "encoded": np.ones((1, 1500, model.config.d_model), np.float32)}
    return export(case, Decoder(model), inputs, ["logits"], (1,))


def t5_encoder(case: Case) -> Arrays:
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    inputs = dict(tokenizer(f"translate English to German: {SENTENCE}", return_tensors="np"))
    return export(case, transformers.T5EncoderModel.from_pretrained(T5), inputs, ["encoded"], (1,))


def t5_decoder(case: Case) -> Arrays:
    model = transformers.T5ForConditionalGeneration.from_pretrained(T5)
    # A single token would be traced as a special case.
    inputs = {"input_ids": np.zeros((1, 3), np.int64), "encoded": np.ones((1, 24, model.config.d_model), np.float32)}
    return export(case, Decoder(model), inputs, ["logits"], (1,)) | {"input_ids": np.zeros((1, 1), np.int64)}


def first_step(name: str, model: Path) -> Arrays:
    """The inputs of a language model, with a cache that is empty."""
    config = transformers.AutoConfig.from_pretrained(name)
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    empty = np.zeros((1, heads, 0, config.hidden_size // config.num_attention_heads), np.float32)
    ids = transformers.AutoTokenizer.from_pretrained(name)(SENTENCE, return_tensors="np")["input_ids"]
    tokens = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.arange(ids.size)[None]}
    return {
        value.name: tokens.get(value.name, empty) for value in onnx.load(model, load_external_data=False).graph.input
    }


def gpt2(case: Case) -> Arrays:
    export_pretrained(GPT2, case.model)
    return first_step(GPT2, case.model)


def smollm2(variant: str, case: Case) -> Arrays:
    case.model.symlink_to(make_language_model(case.cache, variant).relative_to(case.cache))
    return first_step(SMOLLM2, case.model)


def wav2vec2(case: Case) -> Arrays:
    model = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    wave = speech()
    return export(case, model, {"input_values": (wave - wave.mean()) / wave.std()}, ["logits"], (1,))


def piper(case: Case) -> Arrays:
    fetch(case, *PIPER)
    return piper_inputs()


def kokoro(file: str, case: Case) -> Arrays:
    fetch(case, KOKORO, file)
    table = fetch_json(KOKORO, "tokenizer.json")["model"]["vocab"]
    ids = [0, *(table[symbol] for symbol in PHONEMES.split(",")[0]), 0]
    voice = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32)
    return {"input_ids": np.array([ids]), "style": voice, "speed": np.ones(1, np.float32)}


def kokoro_stages(file: str, case: Case) -> Arrays:
    """Kokoro, cut before each step that magnifies a rounding error: the rounding of durations, the sine of a large
    angle, and the phase of a spectrum. What was computed there becomes an output, and the next stage reads an input."""

    def cut_points(graph: onnx.GraphProto) -> dict[str, str]:
        def find(op: str, place: str = "") -> onnx.NodeProto:
            found: list[onnx.NodeProto] = [node for node in graph.node if node.op_type == op and place in node.name]
            return found[0]

        durations, angles = find("Round").input[0], find("Sin", "l_sin_gen").input[0]
        return {"durations": durations, "angles": angles, "spectrum": find("STFT").output[0]}

    inputs = kokoro(file, case)
    original, model = onnx.load(hf_hub_download(KOKORO, "onnx/model.onnx")), onnx.load(case.model)
    names = list(cut_points(original.graph).values())
    original.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    values = onnxruntime.InferenceSession(original.SerializeToString()).run(names, inputs)
    for (stage, name), value in zip(cut_points(model.graph).items(), values, strict=True):
        inputs[stage] = value
        for node in model.graph.node:
            node.input[:] = [stage if read == name else read for read in node.input]
        model.graph.input.append(onnx.helper.make_tensor_value_info(stage, onnx.TensorProto.FLOAT, value.shape))
        model.graph.output.add(name=name)
    case.model.unlink()
    onnx.save(model, case.model)
    return inputs


def silero(case: Case) -> Arrays:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, SILERO], check=True)
        with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
            case.model.write_bytes(wheel.read("silero_vad/data/silero_vad.onnx"))
    return {"input": speech(), "state": np.zeros((2, 1, 128), np.float32), "sr": np.array(SAMPLE_RATE)}


# Each writes the model and returns its inputs.
MAKERS: dict[str, Callable[[Case], Arrays]] = {
    "minilm": partial(minilm, "onnx/model.onnx"),
    "minilm_int8": partial(minilm, "onnx/model_quantized.onnx"),
    "minilm_half": minilm_half,
    "kokoro": partial(kokoro, "onnx/model.onnx"),
    "kokoro_int8": partial(kokoro, "onnx/model_quantized.onnx"),
    "kokoro_stages": partial(kokoro_stages, "onnx/model.onnx"),
    "kokoro_int8_stages": partial(kokoro_stages, "onnx/model_quantized.onnx"),
    "smollm2_float32": partial(smollm2, "float32"),
    "smollm2_q4": partial(smollm2, "q4"),
    "vit": vit,
    "detr": detr,
    "whisper_encoder": whisper_encoder,
    "whisper_decoder": whisper_decoder,
    "t5_encoder": t5_encoder,
    "t5_decoder": t5_decoder,
    "gpt2": gpt2,
    "wav2vec2": wav2vec2,
    "piper": piper,
    "silero": silero,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="the folder to write to")
    parser.add_argument("files", nargs="+", choices=MAKERS)
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in args.files:
        print(f"preparing {name}", file=sys.stderr)
        case = Case(name, args.cache)
        case.model.unlink(missing_ok=True)  # It may be a link into the hub's cache, which must not be written through.
        try:
            with torch.no_grad():
                np.savez(case.inputs, allow_pickle=False, **MAKERS[name](case))
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"{name} cannot be had: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()

"""Seeds for the TensorFlow readers: the fixtures, cut into small models, which run fast and change where it matters."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fuzz.wire import contents, field, pack_files, rewrite

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures/tensorflow"


def drop(_: bytes) -> None:
    return None


def name_of(message: bytes) -> bytes:
    return contents(message, 1)[0]


def without_hints(node: bytes) -> bytes:
    return rewrite(node, {4: drop, 5: lambda entry: None if name_of(entry).startswith(b"_") else entry, 6: drop})


def cut_graph(graph: bytes, results: list[bytes]) -> bytes:
    """The nodes and functions of a GraphDef that the results need."""
    nodes = {name_of(node): node for node in contents(graph, 1)}
    kept: dict[bytes, bytes] = {}
    while results:
        name = results.pop().lstrip(b"^").partition(b":")[0]
        if name not in kept:
            kept[name] = without_hints(nodes[name])
            results += contents(nodes[name], 3)
    top = b"".join(field(1, node) for node in reversed(kept.values()))
    functions = {name_of(name_of(each)): each for library in contents(graph, 2) for each in contents(library, 1)}
    called = b""
    while name := next((name for name in functions if name in top + called), b""):
        called += field(1, rewrite(functions.pop(name), {3: without_hints, 5: drop, 6: drop, 7: drop, 8: drop}))
    return top + (field(2, called) if called else b"")


def graph_defs() -> Iterator[bytes]:
    for path in sorted(FIXTURES.glob("*.pb")):
        graph = path.read_bytes()
        nodes = contents(graph, 1)
        read = {source.lstrip(b"^").partition(b":")[0] for node in nodes for source in contents(node, 3)}
        yield from (cut_graph(graph, [name_of(node)]) for node in nodes if name_of(node) not in read)


def cut_saved_model(meta_graph: bytes, signature: bytes) -> bytes:
    outputs = [name_of(contents(port, 2)[0]) for port in contents(contents(signature, 2)[0], 2)]
    saver = contents(meta_graph, 3)[0]
    graph = cut_graph(contents(meta_graph, 2)[0], outputs + contents(saver, 3))
    return b"\x08\x01" + field(2, field(2, graph) + field(3, saver) + field(5, signature))


def bundles() -> Iterator[bytes]:
    for path in sorted(FIXTURES.glob("*/saved_model.pb")):
        variables = path.with_name("variables")
        files = [file.read_bytes() for file in (variables / "variables.index", *sorted(variables.glob("*.data-*")))]
        meta_graph = contents(path.read_bytes(), 2)[0]
        for signature in contents(meta_graph, 5):
            if not name_of(signature).startswith(b"__"):
                yield pack_files([cut_saved_model(meta_graph, signature), *files])


def cut_tflite(model: dict[str, Any], operators: list[dict[str, Any]]) -> dict[str, Any]:
    """A model of some operators of the main subgraph. What they read from the others becomes an input."""
    calls = any(each.get("options_type") in ("If", "While", "CallOnce") or "more_options" in each for each in operators)
    main, *others = json.loads(json.dumps(model["subgraphs"] if calls else model["subgraphs"][:1]))
    used = sorted({index for each in operators for index in each["inputs"] + each["outputs"]} - {-1})
    made = {index for each in operators for index in each["outputs"]}
    tensors = [main["tensors"][index] for index in used]
    buffers: list[dict[str, Any]] = [{}]
    for tensor in tensors + [tensor for other in others for tensor in other["tensors"]]:
        if (buffer := model["buffers"][tensor.pop("buffer", 0)]).get("data"):
            tensor["buffer"] = len(buffers)
            buffers.append(buffer)
        tensor.pop("name", None)

    def moved(indices: list[int]) -> list[int]:
        return [used.index(index) if index >= 0 else -1 for index in indices]

    main = {
        "tensors": tensors,
        "inputs": [place for place, index in enumerate(used) if index not in made and "buffer" not in tensors[place]],
        "outputs": moved(operators[-1]["outputs"]),
        "operators": [each | {key: moved(each[key]) for key in ("inputs", "outputs")} for each in operators],
    }
    codes = []
    for each in (each for subgraph in (main, *others) for each in subgraph.get("operators", [])):
        codes.append(model["operator_codes"][each.get("code_index", 0)])
        each["code_index"] = len(codes) - 1
    return {"operator_codes": codes, "subgraphs": [main, *others], "buffers": buffers}


def schema_of_all_options() -> str:
    """flatc refuses a member of a union that its schema lacks, so each of those becomes an empty table."""
    schema = (ROOT / "src/loaders/tflite/tflite.fbs").read_text()
    known = {int(number) for number in re.findall(r"Options = (\d+)", schema.partition("union MoreOptions")[0])}
    others = "".join(f"Other{number}: Sparsity = {number}, " for number in range(1, 128) if number not in known)
    return schema.replace("union Options {", "union Options {" + others)


def tflite_models() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "schema.fbs").write_text(schema_of_all_options())
        flatc = ["flatc", "--no-warnings", "--strict-json", "schema.fbs"]
        fixtures = sorted(FIXTURES.glob("*.tflite"))
        subprocess.run([*flatc, "--json", "--", *fixtures], cwd=folder, check=True)
        for fixture in fixtures:
            model = json.loads((folder / f"{fixture.stem}.json").read_text())
            operators = model["subgraphs"][0]["operators"]
            runs = [[each] for each in operators] + [operators[at : at + 4] for at in range(0, len(operators), 4)]
            for index, run in enumerate(runs):
                (folder / f"cut_{fixture.stem}_{index}.json").write_text(json.dumps(cut_tflite(model, run)))
        subprocess.run([*flatc, "--binary", *folder.glob("cut_*.json")], cwd=folder, check=True)
        yield from (path.read_bytes() for path in (*fixtures, *sorted(folder.glob("*.bin"))))

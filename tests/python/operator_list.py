"""Keeps the lists of operators current: `operator_list.py schemas`, a build, then `operator_list.py docs`.

The library's list comes from the schemas of the installed onnx package, and the one in the docs from `tinfer ops`.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from onnx import TensorProto, defs

ROOT = Path(__file__).resolve().parents[2]
SCHEMAS = ROOT / "src/loaders/onnx/operator_schemas.inc"
DOCS = ROOT / "docs/operators.md"
TABLE_HEADER = "| operator | domain | opsets | dtypes |\n"

DTYPE_GROUPS = {
    "floats": "float32 float64 float16 bfloat16",
    "signed": "int8 int16 int32 int64",
    "unsigned": "uint8 uint16 uint32 uint64",
    "complex": "complex64 complex128",
    "float8": "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz",
    "float6": "float6_e2m3fn float6_e3m2fn",
    "4-bit": "uint4 int4 float4_e2m1fn",
    "2-bit": "uint2 int2",
}


def inference_schemas() -> dict[tuple[str, str], list[defs.OpSchema]]:
    """Every version of each operator, by domain and name."""
    schemas = defaultdict(list)
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if schema.domain != "ai.onnx.preview.training":
            schemas[schema.domain or "ai.onnx", schema.name].append(schema)
    return dict(sorted(schemas.items()))


def allowed_dtypes(type_strings: Sequence[str]) -> set[int]:
    words = {word.upper() for text in type_strings for word in re.findall(r"\w+", text)}
    return {number for name, number in TensorProto.DataType.items() if name in words}


def data_constraint(schema: defs.OpSchema) -> tuple[str, set[int]]:
    """The name and the dtypes of the type constraint that allows the most."""
    found = [(c.type_param_str, allowed_dtypes(c.allowed_type_strs)) for c in schema.type_constraints]
    return max(found or [("", allowed_dtypes([schema.inputs[0].type_str]))], key=lambda pair: len(pair[1]))


def schemas_source() -> str:
    lines = ["// Written by tests/python/operator_list.py from ONNX's schemas: domain, name, opsets, dtypes, outputs."]
    for (domain, name), versions in inference_schemas().items():
        opsets = sum(1 << schema.since_version for schema in versions)
        dtypes = sum(1 << dtype for dtype in data_constraint(versions[-1])[1])
        outputs = max(schema.max_output for schema in versions)
        lines.append(f'{{"{domain}", "{name}", {opsets:#x}, {dtypes:#x}, {outputs}}},')
    return "\n".join(lines) + "\n"


def _abbreviate(dtypes: list[str]) -> str:
    groups = [name for name, members in DTYPE_GROUPS.items() if set(members.split()) <= set(dtypes)]
    covered = {member for name in groups for member in DTYPE_GROUPS[name].split()}
    return ", ".join(groups + [dtype for dtype in dtypes if dtype not in covered])


def docs_source(tinfer: Path) -> str:
    """The page, with a new table at its end."""
    operators = json.loads(subprocess.check_output([tinfer, "ops", "--json"]))["operators"]
    rows = [
        f"| {op['name']} | {op['domain']} | {', '.join(map(str, op['opsets']))} | {_abbreviate(op['dtypes'])} |\n"
        for op in operators
    ]
    return DOCS.read_text().partition(TABLE_HEADER)[0] + TABLE_HEADER + "| --- | --- | --- | --- |\n" + "".join(rows)


if __name__ == "__main__":
    if sys.argv[1:] == ["schemas"]:
        SCHEMAS.write_text(schemas_source())
    elif sys.argv[1:] == ["docs"]:
        DOCS.write_text(docs_source(ROOT / "build/tinfer"))
    else:
        sys.exit(__doc__)

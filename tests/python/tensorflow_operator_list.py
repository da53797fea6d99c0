"""Rewrites the lists in docs/tensorflow-operators.md from the loaders' tables."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs/tensorflow-operators.md"


def names_in_tables(folder: str, row_type: str) -> list[str]:
    """The first field of each row of the tables whose type matches `row_type`."""
    source = "".join(path.read_text() for path in (ROOT / "src/loaders" / folder).glob("*.cpp"))
    tables = re.findall(rf"constexpr {row_type} \w+\[\] = \{{(.*?)\}};", source, re.DOTALL)
    return sorted(set(re.findall(r'\{"?(\w+)"?,', "".join(tables))))


def operator_lists() -> dict[str, list[str]]:
    return {
        "TensorFlow": names_in_tables("tensorflow", "TensorFlowRow"),
        "TFLite": names_in_tables("tflite", "(?:BuiltinRow|std::pair<tflite::Builtin, TfLiteLayer>)"),
    }


if __name__ == "__main__":
    sections = [DOCS.read_text().partition("## TensorFlow\n")[0]]
    for title, names in operator_lists().items():
        sections.append(f"## {title}\n\n{textwrap.fill(', '.join(names), 120)}\n\n")
    DOCS.write_text("".join(sections).rstrip() + "\n")

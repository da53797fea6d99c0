"""`tinfer bench`: what it reports. No test here depends on how fast anything is."""

import json

import pytest

from conftest import ROOT, cli

SAMPLE = ROOT / "models/fashion_mnist.onnx"


def bench(*flags):
    return json.loads(cli("bench", SAMPLE, "--json", *flags).stdout)


def test_json_report():
    result = bench("--runs", 7, "--threads", 1, "--set", "N=3")
    assert (result["runs"], result["threads"], result["inputs"]) == (7, 1, {"image": "float32[3,1,28,28]"})
    assert min(result["load_ms"], result["first_run_ms"], result["peak_memory_mb"]) > 0
    latency = result["latency_ms"]
    assert 0 < latency["min"] <= latency["p50"] <= latency["p90"] <= latency["p99"]
    assert latency["min"] <= latency["mean"] <= latency["p99"]


def test_there_is_always_one_run():
    assert bench("--seconds", 0)["runs"] == 1


def test_profile_sums_nodes_by_operator():
    result = bench("--runs", 3, "--profile", "--no-optimize")
    convs = [entry for entry in result["nodes"] if entry["op"] == "Conv"]
    (total,) = (entry for entry in result["operators"] if entry["op"] == "Conv")
    # The first layer: 16 filters of 3x3 at 14x14 positions, with a multiplication and an addition for each.
    assert convs[0]["flops"] == 2 * 16 * 9 * 14 * 14
    assert total["nodes"] == len(convs) == 4
    assert total["ms"] == pytest.approx(sum(entry["ms"] for entry in convs))
    assert total["gflops"] == pytest.approx(sum(entry["flops"] for entry in convs) / total["ms"] / 1e6)


def test_text_report():
    text = cli("bench", SAMPLE, ROOT / "models/ankle_boot.npy", "--runs", 2, "--profile").stdout
    for expected in ("GFLOP/s", "image: float32[1,1,28,28]", "first run", "p99", "over 2 runs", "peak memory"):
        assert expected in text


def test_trace_has_each_node_in_order(tmp_path):
    nodes = bench("--runs", 1, "--profile", "--trace", tmp_path / "trace.json")["nodes"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(event["name"], event["args"]["node"]) for event in events] == [(n["op"], n["name"]) for n in nodes]
    assert {event["ph"] for event in events} == {"X"}
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
    assert "cannot write" in cli("bench", SAMPLE, "--runs", 1, "--trace", tmp_path / "no/such", status=3).stderr

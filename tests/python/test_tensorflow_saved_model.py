"""SavedModel folders: variables, signatures and damage. The fixtures come from make_saved_model.py."""

import pickle
import shutil

import pytest

import tinfer
from conftest import FIXTURES, assert_close, check, check_fixture, cli, dump, error, fixture_arrays, make_model, node

MODULE = FIXTURES / "saved_module"
INPUTS, OUTPUTS = fixture_arrays("saved_module")
SHARD = "variables/variables.data-00001-of-00003"
INDEX = "variables/variables.index"


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(MODULE, tmp_path / "model")


@pytest.mark.parametrize("model", ["saved_keras", "saved_module", "saved_v1"])
def test_answers(model):
    check_fixture(model)


def test_ways_to_name_the_folder(tmp_path):
    (tmp_path / "folder").symlink_to(MODULE)
    (tmp_path / "link.pb").symlink_to(MODULE / "saved_model.pb")
    for path in (f"{MODULE}/", MODULE / "saved_model.pb", tmp_path / "folder", tmp_path / "link.pb"):
        check(path, INPUTS, OUTPUTS)


def test_signatures():
    metadata = dump(MODULE)["metadata"]
    assert metadata["signature"] == "serving_default"
    assert metadata["signatures"] == "asset, count, look_up, serving_default, twice"
    assert "count, look_up" in error(MODULE, INPUTS, "--signature", "other", status=2)
    assert "no signatures" in error(make_model(node("Relu", "x"), INPUTS), INPUTS, "--signature", "a", status=2)
    assert list(tinfer.infer_shapes(MODULE, signature="twice")["y"].shape) == ["batch", 4]
    assert_close(tinfer.InferenceSession(MODULE, signature="twice").run(["y"], INPUTS)[0], 2 * INPUTS["x"])


def test_a_free_dimension_can_be_overridden():
    options = tinfer.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 7)
    options.add_free_dimension_override_by_name("unknown", 2)
    assert tinfer.InferenceSession(MODULE, options, signature="twice").get_inputs()[0].shape == [7, 4]


def test_outputs_are_in_natural_order():
    names = [output.name for output in tinfer.InferenceSession(MODULE).get_outputs()]
    assert names == ["output_2", "output_10", "shaped", "words"]


@pytest.mark.parametrize(
    ("signature", "words"), [("count", "keeps no state"), ("look_up", "LookupTable"), ("asset", "asset")]
)
def test_unsupported_signatures(signature, words):
    assert words in error(MODULE, INPUTS, "--signature", signature, status=4)


def test_pickle_holds_the_variables_and_the_signature(copy):
    sessions = [tinfer.InferenceSession(copy), tinfer.InferenceSession(copy, signature="twice")]
    shutil.rmtree(copy)
    default, twice = pickle.loads(pickle.dumps(sessions))
    assert_close(default.run(["output_2"], INPUTS)[0], OUTPUTS["output_2"])
    assert_close(twice.run(None, INPUTS)[0], 2 * INPUTS["x"])


def flip(content):
    return content[:20] + bytes([content[20] ^ 1]) + content[21:]


@pytest.mark.parametrize("name", [SHARD, INDEX])
@pytest.mark.parametrize(("damage", "words"), [(flip, "checksum"), (lambda content: content[:100], "truncated")])
def test_damage_is_reported(copy, name, damage, words):
    (copy / name).write_bytes(damage((copy / name).read_bytes()))
    message = error(copy, INPUTS)
    assert name in message and words in message
    assert name == INDEX or "VARIABLE_VALUE" in message


def test_sizes_are_checked_against_the_shard_before_memory_is_taken(copy):
    (copy / SHARD).write_bytes(b"")
    assert "truncated" in cli("dump", copy, status=3).stderr


def test_dump_reads_no_weight(copy):
    (copy / SHARD).unlink()
    assert dump(copy)["tensors"]["output_2"]["shape"] == ["batch", 90]
    assert SHARD in error(copy, INPUTS)


def test_other_folders(copy):
    assert "tf.saved_model.save" in cli("dump", copy / "variables", status=3).stderr
    assert "no saved_model.pb" in cli("dump", copy.parent, status=3).stderr
    with pytest.raises(tinfer.Error, match="as bytes"):
        tinfer.InferenceSession((copy / "saved_model.pb").read_bytes())


@pytest.mark.parametrize("name", [SHARD, INDEX, "variables"])
def test_a_link_out_of_the_folder_is_refused(copy, tmp_path, name):
    (copy / name).symlink_to((copy / name).rename(tmp_path / "elsewhere"))
    assert "outside the model's folder" in error(copy, INPUTS)


def test_a_hugging_face_cache(copy, tmp_path):
    (tmp_path / "blobs").mkdir()
    for index, path in enumerate([path for path in copy.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(tmp_path / "blobs" / str(index)))
    check(copy, INPUTS, OUTPUTS)

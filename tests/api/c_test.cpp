#include <doctest/doctest.h>

#include <stdexcept>
#include <string>

#include "support/onnx_text.hpp"
#include "tinfer/precision.hpp"
#include "tinfer/tinfer.h"

namespace tinfer::testing {
namespace {

/// y = a - b through "difference", on a session, with an `a` and a `b` of two elements.
struct CObjects {
  CObjects() {
    REQUIRE(tinfer_model_load_bytes(bytes.data(), bytes.size(), nullptr, &model) == TINFER_OK);
    REQUIRE(tinfer_session_create(model, nullptr, &session) == TINFER_OK);
    REQUIRE(tinfer_value_wrap(TINFER_FLOAT32, 1, shape, a, &inputs[0]) == TINFER_OK);
    REQUIRE(tinfer_value_wrap(TINFER_FLOAT32, 1, shape, b, &inputs[1]) == TINFER_OK);
  }
  CObjects(const CObjects&) = delete;
  ~CObjects() {
    tinfer_model_free(model);
    tinfer_session_free(session);
    for (tinfer_value* value : {inputs[0], inputs[1], output}) tinfer_value_free(value);
  }

  std::vector<float> output_elements() const {
    tinfer_contents contents;
    REQUIRE(tinfer_value_contents(output, &contents) == TINFER_OK);
    const auto* data = static_cast<const float*>(contents.data);
    return {data, data + contents.count};
  }

  std::vector<std::byte> bytes = onnx_bytes({.inputs = {{"a", DType::float32, {"N"}}, {"b", DType::float32, {"N"}}},
                                             .nodes = {{"Sub", {"b", "a"}, "difference"}, {"Neg", {"difference"}, "y"}},
                                             .outputs = {"y"}});
  int64_t shape[1] = {2};
  float a[2] = {5, 7};
  float b[2] = {1, 2};
  tinfer_model* model = nullptr;
  tinfer_session* session = nullptr;
  tinfer_value* inputs[2] = {};
  tinfer_value* output = nullptr;
};

TEST_CASE_FIXTURE(CObjects, "C runs by position into a new value, and by name into that one") {
  REQUIRE(tinfer_session_run(session, inputs, 2, &output, 1, nullptr) == TINFER_OK);
  CHECK(output_elements() == std::vector<float>{4, 5});
  const tinfer_value* const first = output;
  const char* const names[] = {"b", "a"};
  REQUIRE(tinfer_session_run_named(session, names, inputs, 2, &output, 1, nullptr) == TINFER_OK);
  CHECK(output == first);
  CHECK(output_elements() == std::vector<float>{-4, -5});
}

TEST_CASE_FIXTURE(CObjects, "C keeps an output as the state of an input") {
  tinfer_session_free(session);
  const tinfer_binding binding{.output = "y", .input = "a"};
  REQUIRE(tinfer_session_create_with_state(model, nullptr, &binding, 1, &session) == TINFER_OK);
  const auto state_after_run = [&] {
    REQUIRE(tinfer_session_run(session, &inputs[1], 1, nullptr, 0, nullptr) == TINFER_OK);
    tinfer_value_free(output);
    REQUIRE(tinfer_session_get_state(session, "a", &output) == TINFER_OK);
    return output_elements();
  };
  REQUIRE(tinfer_session_set_state(session, "a", inputs[0]) == TINFER_OK);
  CHECK(state_after_run() == std::vector<float>{4, 5});
  CHECK(state_after_run() == std::vector<float>{3, 3});
  REQUIRE(tinfer_session_reset_state(session) == TINFER_OK);
  CHECK(state_after_run() == std::vector<float>{-1, -2});
  CHECK(tinfer_session_set_state(session, "b", inputs[0]) == TINFER_ERROR_USAGE);
}

TEST_CASE_FIXTURE(CObjects, "C describes a model and any tensor of it") {
  tinfer_description description;
  REQUIRE(tinfer_model_describe(model, &description) == TINFER_OK);
  REQUIRE(description.input_count == 2);
  CHECK(description.inputs[1].name == std::string("b"));
  CHECK(description.outputs[0].shape[0] == -1);
  CHECK(description.outputs[0].expressions[0] == std::string("N"));
  CHECK(description.metadata_count > 0);

  tinfer_shape found;
  REQUIRE(tinfer_model_output_shapes(model, inputs, 2, &found, 1) == TINFER_OK);
  CHECK((found.rank == 1 && found.sizes[0] == 2));

  const tinfer_size size{"N", 9};
  const tinfer_load_options options{.sizes = &size, .size_count = 1};
  tinfer_inspection* inspection = nullptr;
  REQUIRE(tinfer_inspect_bytes(bytes.data(), bytes.size(), &options, &inspection) == TINFER_OK);
  const tinfer_info* values = nullptr;
  size_t count = 0;
  REQUIRE(tinfer_inspection_values(inspection, &values, &count) == TINFER_OK);
  REQUIRE(count == 4);
  CHECK((values[2].name == std::string("difference") && values[2].shape[0] == 9));
  tinfer_inspection_free(inspection);
}

TEST_CASE_FIXTURE(CObjects, "C reports each kind of failure by its code, and the session stays usable") {
  CHECK(tinfer_session_run(session, inputs, 1, &output, 1, nullptr) == TINFER_ERROR_INVALID);
  CHECK(tinfer_last_error() == std::string("expected 2 inputs ('a', 'b'), got 1"));
  CHECK(tinfer_session_run(session, inputs, 2, &output, 0, nullptr) == TINFER_ERROR_INVALID);
  CHECK(tinfer_session_run(session, inputs, 2, &inputs[0], 1, nullptr) == TINFER_ERROR_INVALID);

  tinfer_stop* stop = nullptr;
  REQUIRE(tinfer_stop_create(&stop) == TINFER_OK);
  REQUIRE(tinfer_stop_request(stop) == TINFER_OK);
  CHECK(tinfer_session_run(session, inputs, 2, &output, 1, stop) == TINFER_ERROR_CANCELLED);
  tinfer_stop_free(stop);

  tinfer_session* capped = nullptr;
  const tinfer_session_options options{.memory_limit = 1};
  REQUIRE(tinfer_session_create(model, &options, &capped) == TINFER_OK);
  CHECK(tinfer_session_run(capped, inputs, 2, &output, 1, nullptr) == TINFER_ERROR_LIMIT);
  tinfer_session_free(capped);

  tinfer_model* other = model;
  const tinfer_load_options throwing{.log = {[](void*, const char*) { throw std::runtime_error("from the sink"); }}};
  CHECK(tinfer_model_load_bytes(bytes.data(), bytes.size(), &throwing, &other) == TINFER_ERROR_INTERNAL);
  CHECK(tinfer_last_error() == std::string("from the sink"));
  CHECK((other == nullptr && output == nullptr));
  CHECK(tinfer_session_run(session, inputs, 2, &output, 1, nullptr) == TINFER_OK);
}

TEST_CASE_FIXTURE(CObjects, "C sets limits and timeouts") {
  uint64_t usual = 0;
  REQUIRE(tinfer_get_limit("tensor_bytes", &usual) == TINFER_OK);
  REQUIRE(tinfer_set_limit("tensor_bytes", 1) == TINFER_OK);
  CHECK(tinfer_session_run(session, inputs, 2, &output, 1, nullptr) == TINFER_ERROR_LIMIT);
  REQUIRE(tinfer_set_limit("tensor_bytes", usual) == TINFER_OK);
  CHECK(tinfer_set_limit("patience", 1) == TINFER_ERROR_USAGE);
  CHECK(tinfer_session_set_timeout(session, -1) == TINFER_ERROR_USAGE);
  CHECK(tinfer_session_set_timeout(session, 600) == TINFER_OK);
  CHECK(tinfer_session_run(session, inputs, 2, &output, 1, nullptr) == TINFER_OK);
}

TEST_CASE("C gives a load a timeout") {
  const std::vector<std::byte> bytes = onnx_bytes(chain_of_sines(20000));
  tinfer_loader* loader = nullptr;
  tinfer_model* model = nullptr;
  tinfer_inspection* inspection = nullptr;
  REQUIRE(tinfer_loader_create(nullptr, &loader) == TINFER_OK);
  CHECK(tinfer_loader_set_timeout(nullptr, 1) == TINFER_ERROR_USAGE);
  REQUIRE(tinfer_loader_set_timeout(loader, 1e-9) == TINFER_OK);
  CHECK(tinfer_loader_set_timeout(loader, -1) == TINFER_ERROR_USAGE);
  CHECK(tinfer_loader_load_bytes(loader, bytes.data(), bytes.size(), &model) == TINFER_ERROR_LIMIT);
  CHECK(std::string(tinfer_last_error()).find("timeout") != std::string::npos);
  CHECK(tinfer_loader_inspect_bytes(loader, bytes.data(), bytes.size(), &inspection) == TINFER_ERROR_LIMIT);

  const std::vector<std::byte> small = onnx_bytes(chain_of_sines(2));
  REQUIRE(tinfer_loader_set_timeout(loader, 600) == TINFER_OK);
  CHECK(tinfer_loader_load_bytes(loader, small.data(), small.size(), &model) == TINFER_OK);
  tinfer_model_free(model);
  tinfer_loader_free(loader);
}

TEST_CASE_FIXTURE(CObjects, "C refuses null pointers and senseless arguments") {
  tinfer_model* no_model = nullptr;
  tinfer_session* no_session = nullptr;
  tinfer_value* holes[] = {inputs[0], nullptr};
  for (const tinfer_status status : {tinfer_model_load(nullptr, nullptr, &no_model),
                                     tinfer_model_load("models/fashion_mnist.onnx", nullptr, nullptr),
                                     tinfer_model_load_bytes(nullptr, 1, nullptr, &no_model),
                                     tinfer_model_describe(model, nullptr),
                                     tinfer_model_output_shapes(model, inputs, 2, nullptr, 1),
                                     tinfer_inspection_values(nullptr, nullptr, nullptr),
                                     tinfer_session_create(nullptr, nullptr, &no_session),
                                     tinfer_session_run(nullptr, inputs, 2, &output, 1, nullptr),
                                     tinfer_session_run(session, nullptr, 2, &output, 1, nullptr),
                                     tinfer_session_run(session, holes, 2, &output, 1, nullptr),
                                     tinfer_session_run(session, inputs, 2, nullptr, 1, nullptr),
                                     tinfer_session_run_named(session, nullptr, inputs, 2, &output, 1, nullptr),
                                     tinfer_session_memory_held(session, nullptr),
                                     tinfer_session_release_memory(nullptr),
                                     tinfer_stop_request(nullptr),
                                     tinfer_value_wrap(TINFER_FLOAT32, 1, nullptr, a, &output),
                                     tinfer_value_wrap(TINFER_FLOAT32, 1, shape, nullptr, &output),
                                     tinfer_value_wrap(TINFER_FLOAT32, 0, nullptr, bytes.data() + 1, &output),
                                     tinfer_value_wrap(TINFER_STRING, 1, shape, a, &output),
                                     tinfer_value_wrap(257, 1, shape, a, &output),
                                     tinfer_value_strings(1, shape, nullptr, &output),
                                     tinfer_value_item(inputs[0], 2, &output),
                                     tinfer_value_contents(nullptr, nullptr)}) {
    CHECK(status == TINFER_ERROR_USAGE);
  }
}

TEST_CASE_FIXTURE(CObjects, "C makes and reads strings, maps and sequences") {
  const char* const words[] = {"one", "two"};
  tinfer_value* made[4] = {};
  REQUIRE(tinfer_value_strings(1, shape, words, &made[0]) == TINFER_OK);
  REQUIRE(tinfer_value_map(made[0], inputs[1], &made[1]) == TINFER_OK);
  REQUIRE(tinfer_value_sequence(made, 2, &made[2]) == TINFER_OK);
  REQUIRE(tinfer_value_item(made[2], 1, &made[3]) == TINFER_OK);
  REQUIRE(tinfer_value_item(made[3], 1, &output) == TINFER_OK);
  CHECK(output_elements() == std::vector<float>{1, 2});
  const char* text = nullptr;
  REQUIRE(tinfer_value_string(made[0], 1, &text, nullptr) == TINFER_OK);
  CHECK(text == std::string("two"));
  for (tinfer_value* value : made) tinfer_value_free(value);
}

TEST_CASE_FIXTURE(CObjects, "a model says which precision is in effect") {
  tinfer_precision precision = -1;
  REQUIRE(tinfer_model_precision(model, &precision) == TINFER_OK);
  CHECK(precision == TINFER_PRECISION_F32);

  tinfer_model* other = nullptr;
  tinfer_loader* loader = nullptr;
  REQUIRE(tinfer_loader_create(nullptr, &loader) == TINFER_OK);
  CHECK(tinfer_loader_set_precision(loader, 7) == TINFER_ERROR_USAGE);
  REQUIRE(tinfer_loader_set_precision(loader, TINFER_PRECISION_BF16) == TINFER_OK);
  REQUIRE(tinfer_loader_load_bytes(loader, bytes.data(), bytes.size(), &other) == TINFER_OK);
  tinfer_inspection* inspection = nullptr;
  CHECK(tinfer_loader_inspect_bytes(loader, bytes.data(), bytes.size(), &inspection) == TINFER_OK);
  tinfer_inspection_free(inspection);
  tinfer_loader_free(loader);
  REQUIRE(tinfer_model_precision(other, &precision) == TINFER_OK);
  CHECK(precision == static_cast<int>(available_precision(Precision::bf16)));
  tinfer_model_free(other);
}

TEST_CASE("C chooses a TensorFlow model's signature, and its inputs") {
  const auto describe = [](const tinfer_model* model) {
    tinfer_description description;
    REQUIRE(tinfer_model_describe(model, &description) == TINFER_OK);
    return description;
  };
  const char* const folder = "tests/fixtures/tensorflow/saved_module";
  tinfer_model* model = nullptr;
  CHECK(tinfer_loader_load(nullptr, folder, &model) == TINFER_ERROR_USAGE);
  tinfer_loader* loader = nullptr;
  REQUIRE(tinfer_loader_create(nullptr, &loader) == TINFER_OK);
  REQUIRE(tinfer_loader_set_signature(loader, "absent") == TINFER_OK);
  CHECK(tinfer_loader_load(loader, folder, &model) == TINFER_ERROR_USAGE);
  tinfer_inspection* inspection = nullptr;
  CHECK(tinfer_loader_inspect(loader, folder, &inspection) == TINFER_ERROR_USAGE);
  REQUIRE(tinfer_loader_set_signature(loader, "twice") == TINFER_OK);
  CHECK(tinfer_loader_inspect(loader, folder, &inspection) == TINFER_OK);
  tinfer_inspection_free(inspection);
  REQUIRE(tinfer_loader_load(loader, folder, &model) == TINFER_OK);
  REQUIRE(describe(model).output_count == 1);
  CHECK(describe(model).outputs[0].name == std::string("y"));
  tinfer_model_free(model);

  const char* const cut = "hidden";
  REQUIRE(tinfer_loader_set_signature(loader, "") == TINFER_OK);
  REQUIRE(tinfer_loader_set_inputs(loader, &cut, 1) == TINFER_OK);
  REQUIRE(tinfer_loader_load(loader, "tests/fixtures/tensorflow/graph_v1.pb", &model) == TINFER_OK);
  tinfer_loader_free(loader);
  CHECK(describe(model).inputs[0].name == std::string(cut));
  tinfer_model_free(model);
}

}  // namespace
}  // namespace tinfer::testing

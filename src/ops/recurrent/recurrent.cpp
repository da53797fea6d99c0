#include "ops/recurrent/recurrent.hpp"

#include "core/error.hpp"
#include "ops/families.hpp"
#include "ops/recurrent/sweep.hpp"

namespace tinfer {
namespace {

std::vector<GateFunction> read_gate_functions(const Recurrent::Settings& settings, const Attributes& attributes) {
  const int64_t count = settings.functions_per_direction();
  Strings names = attributes.get<Strings>("activations", {});
  if (names.empty()) {
    for (int64_t i = 0; i < count * settings.directions(); ++i) {
      names.emplace_back(count > 1 && i % count == 0 ? "Sigmoid" : "Tanh");
    }
  }
  require(std::ssize(names) == count * settings.directions() || std::ssize(names) == 2 * count,
          "the attribute 'activations' has {} names, expected {}", names.size(), count * settings.directions());
  return GateFunction::parse(names, attributes.get<Floats>("activation_alpha", {}),
                             attributes.get<Floats>("activation_beta", {}));
}

}  // namespace

Recurrent::Recurrent(Cell cell, const Attributes& attributes)
    : settings_{.cell = cell,
                .direction = attributes.choice<Direction>("direction", {"forward", "reverse", "bidirectional"}),
                .hidden_size = attributes.find<int64_t>("hidden_size"),
                .batch_first = attributes.get<bool>("layout", false),
                .clip = attributes.find<float>("clip"),
                .cell_clip = attributes.get<float>("cell_clip", 0),
                .couple_gates = cell == Cell::lstm && attributes.get<bool>("input_forget", false),
                .linear_before_reset = cell == Cell::gru && attributes.get<bool>("linear_before_reset", false)} {
  const int64_t hidden_size = settings_.hidden_size.value_or(1);
  require(hidden_size > 0, "the attribute 'hidden_size' is {}, expected a positive number", hidden_size);
  const float clip = settings_.clip.value_or(0);
  require(clip >= 0, "the attribute 'clip' is {}, expected a number that is not negative", clip);
  settings_.functions = read_gate_functions(settings_, attributes);
}

OpPtr Recurrent::packed(int64_t input_size, int64_t hidden_size) const {
  Settings settings = settings_;
  settings.packed_input_size = input_size;
  settings.hidden_size = hidden_size;
  for (GateFunction& function : settings.functions) function = function.tuned();
  return make_op<Recurrent>(std::move(settings));
}

std::string_view Recurrent::name() const {
  constexpr std::string_view kNames[] = {"RNN", "GRU", "LSTM"};
  return kNames[static_cast<int>(settings_.cell)];
}

std::string Recurrent::details() const {
  constexpr std::string_view kNames[] = {"forward", "reverse", "bidirectional"};
  return format("{}{}{}", kNames[static_cast<int>(settings_.direction)], settings_.packed_input_size ? ", packed" : "",
                settings_.bf16 ? ", bf16" : "");
}

void Recurrent::rules(Rules& r) const {
  if (settings_.cell != Cell::lstm) r.inputs<6>(3);
  const auto [x, w, u, bias, lengths, hidden, cell, peepholes] = r.inputs<8>(3);
  const auto [y, final_hidden, final_cell] = r.outputs<3>();
  require(settings_.cell == Cell::lstm || !final_cell, "has {} outputs, expected at most 2", r.output_count());
  r.one_of(x.dtype, kFloats);
  for (const Term& term : {bias, hidden, cell, peepholes, y, final_hidden, final_cell}) r.equal(term.dtype, x.dtype);
  r.equal(lengths.dtype, DType::int32);
  r.equal(x.rank, 3);

  const int64_t directions = settings_.directions();
  if (!settings_.packed_input_size) r.equal(u.rank, 3);
  const Dim size = settings_.hidden_size ? Dim(*settings_.hidden_size) : Dim(u.shape[2]);
  if (settings_.packed_input_size) {
    r.equal(x.shape[2], *settings_.packed_input_size);
  } else {
    for (const Term& term : {w, u}) r.equal(term.dtype, x.dtype);
    r.equal(w.shape, {directions, settings_.gates() * size, x.shape[2]});
    r.equal(u.shape, {directions, settings_.gates() * size, size});
  }
  r.equal(bias.shape, {directions, 2 * settings_.gates() * size});
  r.equal(peepholes.shape, {directions, 3 * size});

  const int batch_axis = settings_.batch_first ? 0 : 1;
  r.equal(lengths.shape, {x.shape[batch_axis]});
  if (settings_.batch_first) {
    r.equal(y.shape, {x.shape[0], x.shape[1], directions, size});
    for (const Term& state : {hidden, cell, final_hidden, final_cell}) {
      r.equal(state.shape, {x.shape[0], directions, size});
    }
  } else {
    r.equal(y.shape, {x.shape[0], directions, x.shape[1], size});
    for (const Term& state : {hidden, cell, final_hidden, final_cell}) {
      r.equal(state.shape, {directions, x.shape[1], size});
    }
  }
}

Dim Recurrent::flops(const Facts& inputs, const Facts& outputs) const {
  const Dim size = outputs[kY].dim(-1);
  return 2 * product(*outputs[kY].shape) * settings_.gates() * (inputs[kX].dim(2) + size);
}

void Recurrent::compute(Context& c) const {
  if (c.has_input(kLengths)) {
    const int64_t steps = c.input(kX).shape()[settings_.batch_first ? 1 : 0];
    for (const int32_t length : c.input(kLengths).values<int32_t>()) {
      require(length >= 0 && length <= steps, "a sequence has the length {}, expected 0 to {}", length, steps);
    }
  }
  run_sweeps(settings_, c);
}

void register_recurrent(Registry& registry) {
  registry.add<Recurrent>("RNN", Recurrent::Cell::rnn);
  registry.add<Recurrent>("GRU", Recurrent::Cell::gru);
  registry.add<Recurrent>("LSTM", Recurrent::Cell::lstm);
}

}  // namespace tinfer

// A lookup in a quantised table, such as one of embeddings, reads its codes and dequantises only those.
#include "ops/indexing/gather.hpp"
#include "ops/quantized/codes.hpp"
#include "ops/quantized/linear_quantization.hpp"
#include "ops/quantized/narrow_codes.hpp"
#include "optimizer/match.hpp"
#include "optimizer/passes.hpp"
#include "optimizer/quantized/stored_codes.hpp"

namespace tinfer {
namespace {

/// The rows of a table of codes, which stays packed if it is, and is packed if it can be.
ValueId gather_codes(Patch& patch, const Node& gather, ValueId table) {
  const auto rows_of = [&](ValueId x) { return patch.add(gather.op, {x, gather.input(1)}); };
  if (const Node* unpack = patch.graph().producer(table); unpack && unpack->as<UnpackCodes>()) {
    table = unpack->input(0);
    if (patch.fact(table).dtype == DType::uint8) return patch.add(unpack->op, {rows_of(table)});
  }
  const DType dtype = patch.fact(table).dtype;
  const int64_t length = patch.fact(table).static_shape().value()[-1];
  if (!kTinyIntegers.contains(dtype) || length * bits_of(dtype) % 8 != 0) return rows_of(table);
  return patch.add(make_op<UnpackCodes>(bits_of(dtype), code_range(dtype).low < 0),
                   {rows_of(patch.add(make_op<PackCodes>(), {table}))});
}

}  // namespace

void gather_before_dequantizing(Patch& patch, const Node& node) {
  const auto gathered_axis = gather_axis(*node.op);
  if (!gathered_axis) return;
  const Node* source = fixed_producer(patch.graph(), node.input(0));
  if (!source || source->op->name() != "DequantizeLinear") return;
  const auto& op = *source->as<LinearQuantization>();
  const Shape shape = patch.fact(source->output()).static_shape().value();
  const bool takes_rows = shape.rank() == 2 && normalize_axis(*gathered_axis, 2) == 0;
  const bool is_uniform = is_single_number(patch.fact(source->input(1)));
  if (!takes_rows && !is_uniform) return;
  const bool along_rows = !is_uniform && normalize_axis(op.axis(), 2) == 1;
  const bool is_blocked = !is_uniform && op.block_size() > 0;
  if (is_blocked && !along_rows) return;
  const bool is_shared = is_uniform || (along_rows && !is_blocked);
  const auto parameters = [&](ValueId x) {
    return is_shared ? x : patch.add(node.op, {as_rows(patch, x, shape[0]), node.input(1)});
  };
  const ValueId codes =
      takes_rows ? gather_codes(patch, node, source->input(0)) : patch.add(node.op, {source->input(0), node.input(1)});
  std::vector<ValueId> inputs{codes, parameters(source->input(1))};
  if (source->input(2) != kNoValue) inputs.push_back(parameters(patch.cast(source->input(2), patch.fact(codes).dtype)));
  const int64_t block_size = is_shared ? 0 : is_blocked ? op.block_size() : shape[1];
  const Attributes attributes{{"axis", -1},
                              {"block_size", block_size},
                              {"output_dtype", static_cast<int64_t>(patch.fact(source->output()).dtype)}};
  patch.replace(node.output(), patch.add("DequantizeLinear", inputs, attributes));
}

}  // namespace tinfer

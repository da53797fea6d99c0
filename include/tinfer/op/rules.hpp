// The language in which an operator states how the types, shapes and values of its inputs and outputs relate.
//
// An operator's rules run again whenever more is known about one of its values, and once more with the real inputs
// if that is what it takes to know the output shapes. Each statement acts at once on what is known, in both
// directions, and does nothing about what is not. A contradiction throws.
#pragma once

#include <array>
#include <initializer_list>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tinfer/op/dtypes.hpp"
#include "tinfer/op/terms.hpp"

namespace tinfer {

class Solver;
enum class Relation : uint8_t;

class TINFER_API Rules {
 public:
  /// The node whose rules are running.
  class Host {
   public:
    Host() = default;
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;
    virtual ~Host() = default;

    virtual std::string describe() const { return {}; }
    virtual std::optional<Facts> infer_subgraph(int /*index*/, const Facts& /*inputs*/) { return std::nullopt; }
  };

  Rules(Solver& solver, std::span<Slot> inputs, std::span<Slot> outputs, Host& host)
      : solver_(solver), inputs_(inputs), outputs_(outputs), host_(host) {}

  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(outputs_.size()); }

  /// The inputs of an operator that takes at most N, of which the first `required` must be present.
  template <int N>
  std::array<Term, N> inputs(int required = N) {
    expect_inputs(required, N);
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return std::array<Term, N>{input(I)...};
    }(std::make_integer_sequence<int, N>());
  }
  /// The inputs of an operator that takes any number, all present.
  std::vector<Term> all_inputs(int at_least = 1);
  Term input(int index) { return Term(index < input_count() ? &inputs_[index] : &absent_); }

  /// The first N outputs. Those that the node does not ask for are absent.
  template <int N>
  std::array<Term, N> outputs() {
    return [&]<int... I>(std::integer_sequence<int, I...>) {
      return std::array<Term, N>{output(I)...};
    }(std::make_integer_sequence<int, N>());
  }
  Term output(int index = 0) { return Term(index < output_count() ? &outputs_[index] : &absent_); }

  void equal(DTypeTerm a, DTypeTerm b);
  void equal(DTypeTerm a, DType b);
  void one_of(DTypeTerm a, DTypeSet allowed);

  void equal(RankTerm a, RankTerm b);
  void equal(RankTerm a, int b);
  void at_least(RankTerm a, int b);

  /// An item of a braced shape. One that is an axis of another value can be learnt backwards.
  struct Size {
    Size(const DimTerm& term) : term(term) {}
    Size(const Dim& dim) : term{dim, nullptr, 0} {}
    Size(int64_t value) : Size(Dim(value)) {}
    DimTerm term;
  };

  void equal(ShapeTerm a, ShapeTerm b);
  void equal(ShapeTerm a, const Dims& b);
  void equal(ShapeTerm a, std::initializer_list<Size> b);
  void equal(const Size& a, const Size& b);

  /// `a` and `b` have the same kind, dtype and shape.
  void alike(Term a, Term b);
  /// All that `fact` says holds of `a`: for sequences, optionals, constants and the results of subgraphs.
  void matches(Term a, const Fact& fact);
  /// The elements of `a`, whose shape must already be stated. Ignored for a tensor too large to track.
  void set_elements(Term a, const Dims& elements);

  void at_most(const Dim& a, const Dim& b);
  /// `a` is 1 or equals `b`.
  void broadcasts_to(const Dim& a, const Dim& b);
  /// The shape `a` broadcasts to the shape `b`, which it leaves unchanged.
  void broadcasts_to(const Dims& a, const Dims& b);
  /// The shape that `a` and `b` broadcast to, as in NumPy.
  Dims broadcast(const Dims& a, const Dims& b);

  /// The stated shapes are right only if `a <= b`. Inputs that break this are valid, and run without a plan.
  void assume_at_most(const Dim& a, const Dim& b);

  /// `given(terms..., body)` calls `body` with the terms' values if all are known. Otherwise it waits: the rules run
  /// again later, at the latest with the real inputs. If a term is absent and has no `otherwise`, nothing happens.
  template <class... Arguments>
  void given(const Arguments&... arguments) {
    constexpr size_t kTerms = sizeof...(Arguments) - 1;
    const auto all = std::tie(arguments...);
    [&]<size_t... I>(std::index_sequence<I...>) {
      const std::tuple values{await(std::get<I>(all))...};
      if ((std::get<I>(values) && ...)) std::get<kTerms>(all)(*std::get<I>(values)...);
    }(std::make_index_sequence<kTerms>());
  }

  /// Asks for the rules to run again with the real inputs, for a case that cannot be stated over symbols.
  void defer() { pending_ = true; }
  /// Whether some rule could not be settled with what is known.
  bool pending() const { return pending_; }

  /// The facts of a subgraph's outputs, given those of its inputs; nothing if it cannot run on them.
  /// The last call for each subgraph must state what holds on every run of it: it is compiled for that.
  std::optional<Facts> subgraph(int index, const Facts& inputs) { return host_.infer_subgraph(index, inputs); }

 private:
  template <class AnyTerm>
  auto await(const AnyTerm& term) {
    auto value = term.get();
    if (!value && term.slot->fact != nullptr) pending_ = true;
    if constexpr (std::is_same_v<AnyTerm, ContentTerm<Dims>>) {
      if (value && !is_plannable(*value)) pending_ = true;
    }
    return value;
  }

  bool is_plannable(const Dims& dims) const;
  void expect_inputs(int least, int most) const;
  bool impose(Relation relation, const Dim& a, const Dim& b, bool assumed = false);
  void fill(const DimTerm& term, const Dim& size);

  Solver& solver_;
  std::span<Slot> inputs_;
  std::span<Slot> outputs_;
  Host& host_;
  Slot absent_;
  bool pending_ = false;
};

/// An axis as a position from the front. Throws unless `-rank <= axis < rank`.
TINFER_API int normalize_axis(int64_t axis, int64_t rank);

}  // namespace tinfer

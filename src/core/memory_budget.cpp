#include "core/memory_budget.hpp"

#include <utility>

#include "core/error.hpp"

namespace tinfer {
namespace {

thread_local MemoryBudget* current_budget = nullptr;

}  // namespace

MemoryBudget::Scope::Scope(MemoryBudget* budget) : outer_(std::exchange(current_budget, budget)) {}

MemoryBudget::Scope::~Scope() { current_budget = outer_; }

MemoryBudget* MemoryBudget::current() { return current_budget; }

bool MemoryBudget::is_capped() { return current_budget != nullptr && current_budget->limit_ > 0; }

std::shared_ptr<void> MemoryBudget::charge(size_t bytes, Use use) {
  if (limit_ == 0 && use == Use::passing) return nullptr;
  const std::shared_ptr<Counter>& counter = use == Use::lasting ? lasting_ : passing_;
  *counter += bytes;
  std::shared_ptr<void> receipt(counter.get(), [counter, bytes](void*) { *counter -= bytes; });
  if (const size_t total = *lasting_ + *passing_; limit_ > 0 && total > limit_) {
    fail(ErrorCode::limit, "the run needs at least {} bytes of working memory, but the session's limit is {}", total,
         limit_);
  }
  return receipt;
}

void MemoryBudget::hand_over() {
  if (*passing_ > 0) passing_ = std::make_shared<Counter>();
}

}  // namespace tinfer

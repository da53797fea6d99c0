#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>

#include "ops/families.hpp"
#include "ops/shape/arguments.hpp"

namespace tinfer {
namespace {

struct DetectionBox {
  float top;
  float left;
  float bottom;
  float right;

  float area() const { return (bottom - top) * (right - left); }

  /// Whether the intersection over the union exceeds `threshold`.
  bool overlaps(const DetectionBox& other, float threshold) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    if (!(std::min(height, width) > 0)) return false;
    const float common = height * width;
    return common / (area() + other.area() - common) > threshold;
  }
};

/// Inputs: boxes, scores and, optionally, the most boxes for a class and the thresholds of overlap and of score.
/// Each row of the output is an image, a class and a box.
class NonMaxSuppression final : public Op {
 public:
  explicit NonMaxSuppression(const Attributes& attributes)
      : centred_(attributes.get<bool>("center_point_box", false)) {}

  std::string_view name() const override { return "NonMaxSuppression"; }

  void rules(Rules& r) const override {
    const auto [boxes, scores, most, overlap, score] = r.inputs<5>(2);
    const Term y = r.output();
    for (const Term& term : {boxes, scores, overlap, score}) r.equal(term.dtype, DType::float32);
    for (const Term& term : {most, y}) r.equal(term.dtype, DType::int64);
    for (const Term& term : {most, overlap, score}) expect_one_element(r, term);
    r.equal(scores.rank, 3);
    r.equal(boxes.shape, {scores.shape[0], scores.shape[2], 4});
    r.equal(y.rank, 2);
    r.equal(y.shape[1], 3);
  }

  void eval(Context& c) const override {
    const Tensor& scores = c.input(1);
    const int64_t classes = scores.shape()[1];
    const int64_t count = scores.shape()[2];
    const Limits limits{.most = c.has_input(2) ? std::clamp<int64_t>(c.input(2).item<int64_t>(), 0, count) : 0,
                        .overlap = c.has_input(3) ? c.input(3).item<float>() : 0,
                        .score = c.has_input(4) ? std::optional(c.input(4).item<float>()) : std::nullopt};
    require(limits.overlap >= 0 && limits.overlap <= 1, "the overlap threshold is {}, expected 0 to 1", limits.overlap);

    const int64_t lists = limits.most > 0 ? scores.shape()[0] * classes : 0;
    const Scratch::Frame frame(c.pool().scratch());
    int64_t* chosen = c.pool().scratch().take<int64_t>(lists * limits.most);
    int64_t* lengths = c.pool().scratch().take<int64_t>(lists);
    c.pool().for_each(lists, [&](int64_t list, Scratch& scratch) {
      lengths[list] =
          select(c.input(0).data<float>() + list / classes * count * 4,
                 scores.values<float>().subspan(list * count, count), limits, chosen + list * limits.most, scratch);
    });

    int64_t* row = c.allocate(0, {std::accumulate(lengths, lengths + lists, int64_t{0}), 3}).data<int64_t>();
    for (int64_t list = 0; list < lists; ++list) {
      for (const int64_t box : std::span(chosen + list * limits.most, lengths[list])) {
        for (const int64_t value : {list / classes, list % classes, box}) *row++ = value;
      }
    }
  }

 private:
  struct Limits {
    int64_t most;
    float overlap;
    std::optional<float> score;
  };

  struct Candidate {
    float score;
    int64_t box;

    bool operator<(const Candidate& other) const {
      return score < other.score || (score == other.score && box > other.box);
    }
  };

  DetectionBox corners(const float* box) const {
    if (centred_) return {box[1] - box[3] / 2, box[0] - box[2] / 2, box[1] + box[3] / 2, box[0] + box[2] / 2};
    return {std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]), std::max(box[1], box[3])};
  }

  /// Writes the boxes that one class keeps, best first, and returns their number. A heap sorts no more than are needed.
  int64_t select(const float* boxes, std::span<const float> scores, const Limits& limits, int64_t* chosen,
                 Scratch& scratch) const {
    Candidate* const heap = scratch.take<Candidate>(std::ssize(scores));
    Candidate* end = heap;
    for (int64_t box = 0; box < std::ssize(scores); ++box) {
      *end = {scores[box], box};
      end += limits.score ? scores[box] > *limits.score : !std::isnan(scores[box]);
    }
    std::make_heap(heap, end);
    DetectionBox* kept = scratch.take<DetectionBox>(limits.most);
    int64_t count = 0;
    for (; end != heap && count < limits.most; std::pop_heap(heap, end--)) {
      const DetectionBox box = corners(boxes + 4 * heap->box);
      if (std::any_of(kept, kept + count,
                      [&](const DetectionBox& other) { return box.overlaps(other, limits.overlap); }))
        continue;
      kept[count] = box;
      chosen[count++] = heap->box;
    }
    return count;
  }

  bool centred_;
};

}  // namespace

void register_non_max_suppression(Registry& registry) { registry.add<NonMaxSuppression>("NonMaxSuppression"); }

}  // namespace tinfer

// The operators that cut each string into pieces, which they lay along a new last axis.
#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "ops/families.hpp"
#include "ops/text/pattern.hpp"

namespace tinfer {
namespace {

using Pieces = std::vector<std::string_view>;

/// The optional second output is the number of pieces of each string.
class StringCutter : public Op {
 public:
  explicit StringCutter(std::string padding) : padding_(std::move(padding)) {}

  void rules(Rules& r) const final {
    const auto [x] = r.inputs<1>();
    const auto [y, counts] = r.outputs<2>();
    for (const Term& term : {x, y}) r.equal(term.dtype, DType::string);
    r.equal(y.rank, x.rank + 1);
    for (int axis = 0; axis < x.fact().rank(); ++axis) r.equal(y.shape[axis], x.shape[axis]);
    r.equal(counts.dtype, DType::int64);
    r.equal(counts.shape, x.shape);
  }

  void eval(Context& c) const final {
    const Tensor& x = c.input(0);
    Pieces pieces;
    Ints counts;
    for (const std::string& text : x.values<std::string>()) {
      const int64_t before = std::ssize(pieces);
      cut(text, pieces);
      counts.push_back(std::ssize(pieces) - before);
    }
    Shape shape = x.shape();
    shape.push_back(counts.empty() ? 0 : std::ranges::max(counts));
    auto* y = c.allocate(0, shape).data<std::string>();
    auto piece = pieces.begin();
    for (const int64_t count : counts) {
      y = std::fill_n(std::copy_n(piece, count, y), shape[-1] - count, padding_);
      piece += count;
    }
    if (c.has_output(1)) std::ranges::copy(counts, c.output(1).data<int64_t>());
  }

 protected:
  /// Appends the pieces of `text`.
  virtual void cut(std::string_view text, Pieces& pieces) const = 0;

 private:
  std::string padding_;
};

/// Python's `str.split`.
class StringSplit final : public StringCutter {
 public:
  explicit StringSplit(const Attributes& attributes)
      : StringCutter(""),
        delimiter_(attributes.get<std::string>("delimiter", "")),
        most_cuts_(attributes.get<int64_t>("maxsplit", -1)) {}

  std::string_view name() const override { return "StringSplit"; }

 private:
  void cut(std::string_view text, Pieces& pieces) const override {
    if (delimiter_.empty()) return cut_at_spaces(text, pieces);
    for (int64_t cuts = 0; cuts != most_cuts_; ++cuts) {
      const size_t end = text.find(delimiter_);
      if (end == std::string_view::npos) break;
      pieces.push_back(text.substr(0, end));
      text.remove_prefix(end + delimiter_.size());
    }
    pieces.push_back(text);
  }

  void cut_at_spaces(std::string_view text, Pieces& pieces) const {
    const auto is_space = [](char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); };
    while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
    for (int64_t cuts = 0; !text.empty(); ++cuts) {
      const auto* begin = std::ranges::find_if_not(text, is_space);
      const auto* end = cuts == most_cuts_ ? text.end() : std::find_if(begin, text.end(), is_space);
      pieces.emplace_back(begin, end);
      text = {end, text.end()};
    }
  }

  std::string delimiter_;
  int64_t most_cuts_;
};

/// Its tokens are the matches of one pattern, or what is left between those of several, or single characters.
class Tokenizer final : public StringCutter {
 public:
  explicit Tokenizer(const Attributes& attributes)
      : StringCutter(attributes.get<std::string>("pad_value")),
        marks_(attributes.get<bool>("mark")),
        least_length_(attributes.get<int64_t>("mincharnum")) {
    require(least_length_ > 0, "the attribute 'mincharnum' is {}, expected at least 1", least_length_);
    const auto separators = attributes.get<Strings>("separators", {});
    const auto token = attributes.get<std::string>("tokenexp", "");
    require(separators.empty() != token.empty(), "expected exactly one of the attributes 'separators' and 'tokenexp'");
    if (separators.empty() || separators == Strings{""}) {
      token_ = compile_pattern(separators.empty() ? token : "(?s).", true);
    } else {
      for (const std::string& separator : separators) separators_.push_back(compile_pattern(separator, true));
    }
  }

  std::string_view name() const override { return "Tokenizer"; }

 private:
  void cut(std::string_view text, Pieces& pieces) const override {
    for (std::string_view rest = text; !rest.empty();) require(take_utf8(rest).has_value(), "a string is not UTF-8");
    if (marks_) pieces.emplace_back("\x02");
    if (token_) {
      for_each_match(*token_, text, [&](std::string_view match) { keep_if_long(match, pieces); });
    } else {
      separate(text, pieces);
    }
    if (marks_) pieces.emplace_back("\x03");
  }

  void separate(std::string_view text, Pieces& pieces) const {
    Pieces parts{text};
    for (const Pattern& separator : separators_) {
      for (const std::string_view part : std::exchange(parts, {})) {
        size_t begin = 0;
        for_each_match(*separator, part, [&](std::string_view match) {
          const size_t end = match.data() - part.data();
          keep_if_long(part.substr(begin, end - begin), parts);
          begin = end + match.size();
        });
        keep_if_long(part.substr(begin), parts);
      }
    }
    pieces.insert(pieces.end(), parts.begin(), parts.end());
  }

  static bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

  void keep_if_long(std::string_view piece, Pieces& pieces) const {
    if (std::ranges::count_if(piece, starts_character) >= least_length_) pieces.push_back(piece);
  }

  /// Empty matches are passed over.
  static void for_each_match(const RE2& pattern, std::string_view text, FunctionRef<void(std::string_view)> body) {
    re2::StringPiece match;
    for (size_t at = 0; at < text.size() && pattern.Match(text, at, text.size(), RE2::UNANCHORED, &match, 1);) {
      if (!match.empty()) body({match.data(), match.size()});
      at = match.data() - text.data() + std::max<size_t>(match.size(), 1);
      while (at < text.size() && !starts_character(text[at])) ++at;
    }
  }

  bool marks_;
  int64_t least_length_;
  Pattern token_;
  std::vector<Pattern> separators_;
};

}  // namespace

void register_string_splits(Registry& registry) {
  registry.add<StringSplit>("StringSplit");
  registry.add<Tokenizer>("com.microsoft.Tokenizer");
}

}  // namespace tinfer

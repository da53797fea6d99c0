// ImageDecoder: the bytes of a file to its pixels.
#include "core/error.hpp"
#include "ops/families.hpp"
#include "ops/image/codecs.hpp"

namespace tinfer {
namespace {

/// What cannot be decoded gives an image with no pixels, as the standard asks.
class ImageDecoder final : public Op {
 public:
  explicit ImageDecoder(const Attributes& attributes)
      : format_(attributes.choice<Format>("pixel_format", {"RGB", "BGR", "Grayscale"})) {}

  std::string_view name() const override { return "ImageDecoder"; }

  void rules(Rules& r) const override {
    const auto [x] = r.inputs<1>();
    const Term y = r.output();
    for (const Term& term : {x, y}) r.equal(term.dtype, DType::uint8);
    r.equal(x.rank, 1);
    r.equal(y.rank, 3);
    r.equal(y.shape[2], channels());
  }

  void eval(Context& c) const override {
    const Tensor image = decode({reinterpret_cast<const char*>(c.input(0).raw()), c.input(0).bytes()});
    Tensor& y = c.allocate(0, image.shape());
    y.assign(image);
    if (format_ != Format::bgr) return;
    const auto bytes = y.values<uint8_t>();
    for (size_t i = 0; i < bytes.size(); i += 3) std::swap(bytes[i], bytes[i + 2]);
  }

 private:
  enum class Format : uint8_t { rgb, bgr, grayscale };

  int64_t channels() const { return format_ == Format::grayscale ? 1 : 3; }

  Tensor decode(std::string_view bytes) const {
    try {
      return with_channels(decode_pixels(bytes).pixels, channels());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid) throw;
      return {DType::uint8, {0, 0, channels()}};
    }
  }

  Format format_;
};

}  // namespace

void register_image_decoder(Registry& registry) { registry.add<ImageDecoder>("ImageDecoder"); }

}  // namespace tinfer

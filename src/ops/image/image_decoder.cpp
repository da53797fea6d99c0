// ImageDecoder, on Leptonica: one interface to libjpeg, libpng, libtiff, libwebp and OpenJPEG.
#include <allheaders.h>
#include <dlfcn.h>

#include <memory>

#include "core/error.hpp"
#include "ops/families.hpp"

namespace tinfer {
namespace {

/// It is loaded on first use: with its codecs it is many libraries, for which other processes should not wait.
class Leptonica {
 public:
  struct Deleter {
    void operator()(PIX* image) const { instance().destroy_(&image); }
  };
  using Image = std::unique_ptr<PIX, Deleter>;

  static const Leptonica& instance() {
    static const Leptonica kInstance;
    return kInstance;
  }

  /// With one word for each pixel; null if the bytes are no image.
  Image decode(std::span<const uint8_t> bytes) const {
    const Image image(read_(bytes.data(), bytes.size()));
    return Image(image ? widen_(image.get()) : nullptr);
  }

  int64_t height(const Image& image) const { return height_(image.get()); }
  int64_t width(const Image& image) const { return width_(image.get()); }
  const l_uint32* pixels(const Image& image) const { return pixels_(image.get()); }

 private:
  Leptonica() {
    find<decltype(leptSetStderrHandler)>("leptSetStderrHandler")([](const char*) {});
  }

  static void* open() {
    for (const char* name : {"libleptonica.so.6", "liblept.so.5", "libleptonica.dylib"}) {
      if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
    }
    fail(ErrorCode::unsupported, "decoding images needs the Leptonica library, which is not installed");
  }

  template <class Function>
  Function* find(const char* name) const {
    void* function = dlsym(library_, name);
    if (function == nullptr) fail(ErrorCode::unsupported, "the installed Leptonica library lacks {}", name);
    return reinterpret_cast<Function*>(function);
  }

  void* library_ = open();
  decltype(pixReadMem)* read_ = find<decltype(pixReadMem)>("pixReadMem");
  decltype(pixConvertTo32)* widen_ = find<decltype(pixConvertTo32)>("pixConvertTo32");
  decltype(pixGetHeight)* height_ = find<decltype(pixGetHeight)>("pixGetHeight");
  decltype(pixGetWidth)* width_ = find<decltype(pixGetWidth)>("pixGetWidth");
  decltype(pixGetData)* pixels_ = find<decltype(pixGetData)>("pixGetData");
  decltype(pixDestroy)* destroy_ = find<decltype(pixDestroy)>("pixDestroy");
};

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
    const Leptonica& library = Leptonica::instance();
    const Leptonica::Image image = library.decode(c.input(0).values<uint8_t>());
    Tensor& y = c.allocate(0, {image ? library.height(image) : 0, image ? library.width(image) : 0, channels()});
    if (image) unpack({library.pixels(image), static_cast<size_t>(y.size() / channels())}, y.data<uint8_t>());
  }

 private:
  enum class Format : uint8_t { rgb, bgr, grayscale };

  int64_t channels() const { return format_ == Format::grayscale ? 1 : 3; }

  void unpack(std::span<const l_uint32> pixels, uint8_t* y) const {
    const Format format = format_;
    for (const l_uint32 pixel : pixels) {
      const uint8_t red = pixel >> L_RED_SHIFT;
      const uint8_t green = pixel >> L_GREEN_SHIFT;
      const uint8_t blue = pixel >> L_BLUE_SHIFT;
      if (format == Format::grayscale) {
        *y++ = (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;  // The luma of ITU-R BT.601.
      } else {
        *y++ = format == Format::rgb ? red : blue;
        *y++ = green;
        *y++ = format == Format::rgb ? blue : red;
      }
    }
  }

  Format format_;
};

}  // namespace

void register_image_decoder(Registry& registry) { registry.add<ImageDecoder>("ImageDecoder"); }

}  // namespace tinfer

// The codecs report errors through callbacks that must not return. These throw, and the guards clean up.
#include "ops/image/codecs.hpp"

#include <allheaders.h>
#include <libexif/exif-data.h>
#include <png.h>

#include <array>
#include <cstdio>
#include <memory>
#include <vector>

// These need FILE to be declared, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "core/limits.hpp"
#include "core/vectorized.hpp"
#include "ops/image/shared_library.hpp"

namespace tinfer {
namespace {

constexpr std::string_view kPngSignature = "\x89PNG";
constexpr std::string_view kJpegSignature = "\xff\xd8\xff";
constexpr std::string_view kExifMarker("Exif\0\0", 6);

template <class Codec>
const Codec& loaded() {
  static const Codec kCodec;
  return kCodec;
}

/// Calls `release` at the end of the scope.
template <class Release>
struct CodecGuard {
  Release release;
  ~CodecGuard() { release(); }
};
template <class Release>
CodecGuard(Release) -> CodecGuard<Release>;

const uint8_t* unsigned_data(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }

struct PngCodec {
  SharedLibrary library{"libpng", {"libpng16.so.16", "libpng16.dylib"}};
  TINFER_IMPORT(png_create_read_struct);
  TINFER_IMPORT(png_create_info_struct);
  TINFER_IMPORT(png_destroy_read_struct);
  TINFER_IMPORT(png_set_read_fn);
  TINFER_IMPORT(png_get_io_ptr);
  TINFER_IMPORT(png_set_user_limits);
  TINFER_IMPORT(png_read_info);
  TINFER_IMPORT(png_get_image_height);
  TINFER_IMPORT(png_get_image_width);
  TINFER_IMPORT(png_set_expand);
  TINFER_IMPORT(png_set_strip_16);
  TINFER_IMPORT(png_set_strip_alpha);
  TINFER_IMPORT(png_set_interlace_handling);
  TINFER_IMPORT(png_read_update_info);
  TINFER_IMPORT(png_get_channels);
  TINFER_IMPORT(png_read_row);
  TINFER_IMPORT(png_read_end);
  TINFER_IMPORT(png_get_eXIf_1);

  static void reject(png_structp /*png*/, const char* problem) { fail("bad PNG: {}", problem); }
  static void ignore(png_structp /*png*/, const char* /*warning*/) {}

  static void supply(png_structp png, png_bytep target, size_t count) {
    auto& rest = *static_cast<std::string_view*>(loaded<PngCodec>().png_get_io_ptr(png));
    require(count <= rest.size(), "bad PNG: the file is truncated");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(target), count));
  }

  DecodedImage decode(std::string_view bytes) const {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, reject, ignore);
    png_infop info = png_create_info_struct(png);
    const CodecGuard guard{[&] { png_destroy_read_struct(&png, &info, nullptr); }};
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, &bytes, supply);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    const int64_t height = png_get_image_height(png, info);
    const int64_t width = png_get_image_width(png, info);
    check_image_size(height, width);

    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    const int64_t channels = png_get_channels(png, info);
    DecodedImage image{.pixels = Tensor(DType::uint8, {height, width, channels})};
    for (int64_t row = 0; row < passes * height; ++row) {
      png_read_row(png, image.pixels.data<uint8_t>() + row % height * width * channels, nullptr);
    }
    png_read_end(png, info);

    png_uint_32 size = 0;
    if (png_bytep exif = nullptr; png_get_eXIf_1(png, info, &size, &exif) != 0) {
      image.exif.append(kExifMarker).append(reinterpret_cast<const char*>(exif), size);
    }
    return image;
  }
};

struct JpegCodec {
  // Its structures differ between versions, so only that of the headers will do.
  SharedLibrary library{
      "libjpeg",
      {format("libjpeg.so.{}", JPEG_LIB_VERSION / (JPEG_LIB_VERSION < 70 ? 1 : 10)).c_str(), "libjpeg.dylib"}};
  TINFER_IMPORT(jpeg_std_error);
  TINFER_IMPORT(jpeg_CreateDecompress);
  TINFER_IMPORT(jpeg_destroy_decompress);
  TINFER_IMPORT(jpeg_mem_src);
  TINFER_IMPORT(jpeg_save_markers);
  TINFER_IMPORT(jpeg_read_header);
  TINFER_IMPORT(jpeg_start_decompress);
  TINFER_IMPORT(jpeg_read_scanlines);

  static void reject(j_common_ptr jpeg) {
    std::array<char, JMSG_LENGTH_MAX> problem{};
    jpeg->err->format_message(jpeg, problem.data());
    fail(jpeg->err->msg_code == JERR_IMAGE_TOO_BIG ? ErrorCode::limit : ErrorCode::invalid, "bad JPEG: {}",
         problem.data());
  }

  /// Cameras write many harmless oddities. Missing pixels, which libjpeg would fill with grey, are not one of them.
  static void judge_warning(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    require(code != JWRN_JPEG_EOF && code != JWRN_HIT_MARKER, "bad JPEG: the file is truncated");
  }

  /// The inks are stored inverted, as Adobe's programs do it.
  static void cmyk_to_rgb(std::span<const uint8_t> inks, uint8_t* rgb) {
    for (size_t i = 0; i < inks.size(); i += 4) {
      for (size_t c = 0; c < 3; ++c) *rgb++ = (inks[i + c] * inks[i + 3] + 127) / 255;
    }
  }

  static std::string find_exif(jpeg_saved_marker_ptr marker) {
    for (; marker != nullptr; marker = marker->next) {
      const std::string_view content(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (content.starts_with(kExifMarker)) return std::string(content);
    }
    return {};
  }

  DecodedImage decode(std::string_view bytes) const {
    jpeg_error_mgr errors{};
    jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors)};
    errors.error_exit = reject;
    errors.emit_message = judge_warning;
    const CodecGuard guard{[&] { jpeg_destroy_decompress(&jpeg); }};
    jpeg_CreateDecompress(&jpeg, JPEG_LIB_VERSION, sizeof(jpeg));
    jpeg_mem_src(&jpeg, unsigned_data(bytes), bytes.size());
    jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&jpeg, TRUE);
    check_image_size(jpeg.image_height, jpeg.image_width);
    require(jpeg.out_color_space != JCS_UNKNOWN, "bad JPEG: it has {} channels", jpeg.num_components);

    jpeg_start_decompress(&jpeg);
    const int64_t width = jpeg.output_width;
    const int64_t channels = std::min(jpeg.output_components, 3);
    Tensor pixels(DType::uint8, {jpeg.output_height, width, channels});
    std::vector<uint8_t> inks(jpeg.output_components == 4 ? 4 * width : 0);
    while (jpeg.output_scanline < jpeg.output_height) {
      uint8_t* row = pixels.data<uint8_t>() + jpeg.output_scanline * width * channels;
      uint8_t* target = inks.empty() ? row : inks.data();
      jpeg_read_scanlines(&jpeg, &target, 1);
      cmyk_to_rgb(inks, row);
    }
    return {.pixels = pixels, .exif = find_exif(jpeg.marker_list)};
  }
};

/// BMP, JPEG 2000, PNM, TIFF and WebP.
struct LeptonicaCodec {
  SharedLibrary library{"Leptonica", {"libleptonica.so.6", "liblept.so.5", "libleptonica.dylib"}};
  TINFER_IMPORT(leptSetStderrHandler);
  TINFER_IMPORT(pixReadMem);
  TINFER_IMPORT(pixConvertTo32);
  TINFER_IMPORT(pixGetHeight);
  TINFER_IMPORT(pixGetWidth);
  TINFER_IMPORT(pixGetData);
  TINFER_IMPORT(pixDestroy);

  LeptonicaCodec() {
    leptSetStderrHandler([](const char*) {});
  }

  DecodedImage decode(std::string_view bytes) const {
    PIX* stored = pixReadMem(unsigned_data(bytes), bytes.size());
    PIX* words = pixConvertTo32(stored);
    pixDestroy(&stored);
    const CodecGuard guard{[&] { pixDestroy(&words); }};
    require(words != nullptr, "the bytes are not an image");
    Tensor pixels(DType::uint8, {pixGetHeight(words), pixGetWidth(words), 3});
    auto* next = pixels.data<uint8_t>();
    for (const l_uint32 word : std::span(pixGetData(words), pixels.size() / 3)) {
      for (const int shift : {L_RED_SHIFT, L_GREEN_SHIFT, L_BLUE_SHIFT}) *next++ = word >> shift;
    }
    return {.pixels = pixels};
  }
};

struct ExifReader {
  SharedLibrary library{"libexif", {"libexif.so.12", "libexif.dylib"}};
  TINFER_IMPORT(exif_data_new_from_data);
  TINFER_IMPORT(exif_data_unref);
  TINFER_IMPORT(exif_data_get_byte_order);
  TINFER_IMPORT(exif_content_get_entry);
  TINFER_IMPORT(exif_get_short);

  int orientation(std::string_view exif) const {
    ExifData* data = exif_data_new_from_data(unsigned_data(exif), exif.size());
    if (data == nullptr) throw std::bad_alloc();
    const CodecGuard guard{[&] { exif_data_unref(data); }};
    const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
    const int value = exif_get_short(entry->data, exif_data_get_byte_order(data));
    return value >= 1 && value <= 8 ? value : 1;
  }
};

}  // namespace

bool is_png_or_jpeg(std::string_view bytes) {
  return bytes.starts_with(kPngSignature) || bytes.starts_with(kJpegSignature);
}

DecodedImage decode_pixels(std::string_view bytes) {
  if (bytes.starts_with(kPngSignature)) return loaded<PngCodec>().decode(bytes);
  if (bytes.starts_with(kJpegSignature)) return loaded<JpegCodec>().decode(bytes);
  return loaded<LeptonicaCodec>().decode(bytes);
}

int exif_orientation(const std::string& exif) { return exif.empty() ? 1 : loaded<ExifReader>().orientation(exif); }

Tensor with_channels(const Tensor& image, int64_t channels) {
  if (image.shape()[2] == channels) return image;
  Tensor result(DType::uint8, {image.shape()[0], image.shape()[1], channels});
  vectorized([x = image.data<uint8_t>(), y = result.data<uint8_t>(), count = result.size() / channels, channels] {
    if (channels == 3) {
      for (int64_t i = 0; i < count; ++i) y[3 * i] = y[3 * i + 1] = y[3 * i + 2] = x[i];
    } else {  // The luma of ITU-R BT.601.
      for (int64_t i = 0; i < count; ++i) {
        y[i] = (19595 * x[3 * i] + 38470 * x[3 * i + 1] + 7471 * x[3 * i + 2] + 32768) >> 16;
      }
    }
  });
  return result;
}

void check_image_size(int64_t height, int64_t width) {
  if (std::max(height, width) > kMaxImageSide) {
    fail(ErrorCode::limit, "an image of {}x{} is over the limit of {} pixels a side", height, width, kMaxImageSide);
  }
  if (static_cast<uint64_t>(height * width) > value_of(&Limits::image_pixels)) {
    refuse(&Limits::image_pixels, format("an image of {}x{} has {} pixels", height, width, height * width));
  }
}

}  // namespace tinfer

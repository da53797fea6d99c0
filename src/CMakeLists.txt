find_package(Threads REQUIRED)
find_package(fmt REQUIRED GLOBAL)
find_package(hwy REQUIRED GLOBAL)

# Highway's headers without its library (see kernels/target.hpp), for AVX-512, AVX2 and the compiler's baseline.
add_library(tinfer_highway INTERFACE)
target_include_directories(tinfer_highway SYSTEM INTERFACE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
# Highway's assertions, which any build that is not optimised has, call into the library.
target_link_libraries(tinfer_highway INTERFACE
  $<$<NOT:$<CONFIG:Release,RelWithDebInfo,MinSizeRel>>:$<LINK_ONLY:hwy::hwy>>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(tinfer_highway INTERFACE
    "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|(HWY_AVX3-1))")
else()
  target_compile_definitions(tinfer_highway INTERFACE HWY_COMPILE_ONLY_STATIC)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(tinfer_highway INTERFACE
    # Highway marks its NEON functions as needing this extension, so they cannot be inlined into implicit constructors
    # that lack it. No instruction of it is used.
    -march=armv8-a+crypto
    # Scheduling before register allocation hoists a GEMM tile's loads, and so pushes its sums out to the stack.
    -fno-schedule-insns)
endif()

tinfer_layer(core LINKS Threads::Threads)
tinfer_layer(kernels USES core LINKS tinfer_highway)
if(TINFER_KERNELS_ONLY)
  return()
endif()

find_package(PkgConfig REQUIRED)
# Not libzip, which brings in OpenSSL and so adds a millisecond and 2 MB to every process.
pkg_check_modules(tinfer_minizip REQUIRED IMPORTED_TARGET GLOBAL minizip)
pkg_check_modules(tinfer_zlib REQUIRED IMPORTED_TARGET GLOBAL zlib)
pkg_check_modules(tinfer_re2 REQUIRED IMPORTED_TARGET GLOBAL re2)
find_library(UNISTRING_LIBRARY unistring REQUIRED)
# Only their headers: each library is loaded when an image first needs it.
find_path(PNG_HEADERS png.h REQUIRED)
find_path(JPEG_HEADERS jpeglib.h REQUIRED)
find_path(EXIF_HEADERS libexif/exif-data.h REQUIRED)
find_path(LEPTONICA_HEADERS allheaders.h PATH_SUFFIXES leptonica REQUIRED)
include(${PROJECT_SOURCE_DIR}/cmake/OnnxSchema.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/TensorFlowSchema.cmake)

tinfer_layer(inference USES core)
tinfer_layer(graph USES core inference)
tinfer_layer(ops USES core inference graph kernels LINKS PkgConfig::tinfer_re2 ${UNISTRING_LIBRARY} ${CMAKE_DL_LIBS})
set_source_files_properties(ops/image/codecs.cpp PROPERTIES INCLUDE_DIRECTORIES ${LEPTONICA_HEADERS})
target_include_directories(tinfer_ops SYSTEM PRIVATE ${PNG_HEADERS} ${JPEG_HEADERS} ${EXIF_HEADERS})
tinfer_layer(loaders USES core inference graph ops
  LINKS tinfer_onnx_schema tinfer_tensorflow_schema PkgConfig::tinfer_minizip PkgConfig::tinfer_zlib)
# A translation runs once for each node and reads no weight, so it is compiled for size.
file(GLOB translations loaders/onnx/*.cpp loaders/tensorflow/*.cpp loaders/tflite/*.cpp)
list(FILTER translations EXCLUDE REGEX "/(crc32c|tensors).cpp$")
set_source_files_properties(${translations} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
tinfer_layer(optimizer USES core inference graph kernels ops)
tinfer_layer(runtime USES core inference graph)
tinfer_layer(data USES core ops loaders LINKS PkgConfig::tinfer_zlib)
file(GLOB dataset_sources data/dataset/*.cpp)
set_source_files_properties(${dataset_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
tinfer_layer(api USES core inference graph ops loaders optimizer runtime)

get_property(layers GLOBAL PROPERTY TINFER_LAYERS)
add_library(tinfer $<TARGET_OBJECTS:tinfer_onnx_schema> $<TARGET_OBJECTS:tinfer_tensorflow_schema>)
add_library(tinfer::tinfer ALIAS tinfer)
target_link_libraries(tinfer PRIVATE "$<BUILD_INTERFACE:${layers}>")
target_include_directories(tinfer PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(tinfer PUBLIC cxx_std_20)
if(BUILD_SHARED_LIBS)
  # Operators call exported functions all the time, and should not go through the PLT to do so.
  target_link_options(tinfer PRIVATE LINKER:-Bsymbolic-functions)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(tinfer PRIVATE "LINKER:--version-script=${exports}")
  set_target_properties(tinfer PROPERTIES LINK_DEPENDS ${exports})
endif()

if(TINFER_BUILD_CLI)
  add_subdirectory(cli)
endif()

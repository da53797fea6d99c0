# Each folder of src/ is a layer: one object library, which may include only the layers that it names.

add_library(tinfer_options INTERFACE)
target_compile_options(tinfer_options INTERFACE
  -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
  # Data movement reads elements of any type as integers of the same size.
  -fno-strict-aliasing
  # Only the fused multiply-adds that the source asks for, so that a loop's body and its tail give the same bits.
  -ffp-contract=off
  -fno-math-errno
  # An exported function may be inlined like any other.
  -fno-semantic-interposition
  # GCC 12 reports these inside its own standard library and intrinsics headers.
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-restrict -Wno-psabi>
  # At -O2, GCC vectorises only loops whose length it knows.
  $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>
  $<$<BOOL:${TINFER_WARNINGS_AS_ERRORS}>:-Werror>)
target_include_directories(tinfer_options INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)

# tinfer_layer(NAME [USES layer...] [LINKS library...])
function(tinfer_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  if(NOT sources)
    add_library(tinfer_${name} INTERFACE)
    return()
  endif()
  add_library(tinfer_${name} OBJECT ${sources})
  target_link_libraries(tinfer_${name} PUBLIC tinfer_options ${arg_LINKS}
    $<IF:$<BOOL:${TINFER_KERNELS_ONLY}>,fmt::fmt-header-only,fmt::fmt>)
  if(TINFER_FUZZ AND name STREQUAL "kernels")
    # Unrolled tiles with several checks on each access would take Clang minutes a file. AddressSanitizer still sees
    # each access, and the coverage of inner loops guides no fuzzer.
    target_compile_options(tinfer_kernels PRIVATE
      "SHELL:-mllvm -pragma-unroll-threshold=0 -mllvm -unroll-max-count=1 -mllvm -unroll-full-max-count=1"
      -Wno-pass-failed -fno-sanitize-address-use-after-scope -fno-sanitize=null,object-size,pointer-overflow)
  elseif(TINFER_FUZZ)
    target_compile_options(tinfer_${name} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
  set_property(GLOBAL APPEND PROPERTY TINFER_LAYERS tinfer_${name})
  if(TINFER_BUILD_TESTS)
    add_test(NAME layering.${name}
      COMMAND ${CMAKE_COMMAND} -DLAYER=${name} "-DUSES=${arg_USES}" -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
  endif()
endfunction()

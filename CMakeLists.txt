cmake_minimum_required(VERSION 3.25)
project(tinfer VERSION 0.1.0 DESCRIPTION "An inference runtime for ONNX models" LANGUAGES CXX)

option(TINFER_BUILD_CLI "Build the tinfer command" ${PROJECT_IS_TOP_LEVEL})
option(TINFER_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
include(CMakeDependentOption)
# A wheel has a layout of its own.
cmake_dependent_option(TINFER_INSTALL "Give the rules that install and package tinfer" ${PROJECT_IS_TOP_LEVEL}
  "NOT SKBUILD;NOT TINFER_KERNELS_ONLY" OFF)
option(TINFER_KERNELS_ONLY "Build only the core and kernels layers, which link to no library, and their tests" OFF)
option(TINFER_WARNINGS_AS_ERRORS "Fail on any compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# The hot loops are vectorised by hand, so -O3 would cost build time and size for nothing.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Not an option(), which would change how an enclosing project builds its own libraries.
if(NOT DEFINED BUILD_SHARED_LIBS)
  set(BUILD_SHARED_LIBS ON)
endif()

include(cmake/Layers.cmake)
if(TINFER_BUILD_TESTS)
  enable_testing()
endif()

add_subdirectory(src)
if(TINFER_INSTALL)
  include(cmake/Install.cmake)
endif()
if(TINFER_BUILD_TESTS)
  add_subdirectory(tests)
  if(NOT TINFER_KERNELS_ONLY)
    add_subdirectory(bench)
    add_subdirectory(examples)
  endif()
endif()

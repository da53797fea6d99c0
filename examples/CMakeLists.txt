# Each source file here is a program that needs only tinfer::tinfer. The tests run it from the repository's root.
enable_language(C)
find_package(xtensor QUIET)
find_package(BLAS QUIET)
find_path(CBLAS_HEADERS cblas.h PATH_SUFFIXES openblas)

file(GLOB sources CONFIGURE_DEPENDS *.cpp *.c)
if(NOT xtensor_FOUND)
  list(FILTER sources EXCLUDE REGEX "/xtensor[^/]*$")
endif()
if(NOT BLAS_FOUND OR NOT CBLAS_HEADERS)
  list(FILTER sources EXCLUDE REGEX "/blas_backend.cpp$")
endif()
foreach(file IN LISTS sources)
  cmake_path(GET file STEM name)
  add_executable(example_${name} ${file})
  target_link_libraries(example_${name} PRIVATE tinfer::tinfer $<$<STREQUAL:${name},xtensor>:xtensor>)
  set_target_properties(example_${name} PROPERTIES
    C_STANDARD 99 C_EXTENSIONS OFF RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(example_${name} PRIVATE
    -Wall -Wextra -Wpedantic -Wno-missing-field-initializers $<$<BOOL:${TINFER_WARNINGS_AS_ERRORS}>:-Werror>)
  add_test(NAME example.${name} COMMAND example_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

if(TARGET example_blas_backend)
  target_include_directories(example_blas_backend SYSTEM PRIVATE ${CBLAS_HEADERS})
  target_link_libraries(example_blas_backend PRIVATE BLAS::BLAS)
endif()

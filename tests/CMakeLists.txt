find_package(doctest REQUIRED)
get_property(layers GLOBAL PROPERTY TINFER_LAYERS)

# The tests reach inside the library, so they link its layers rather than the shared object.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/tests/(support/plugin.cpp$|package/|fuzz/)")
if(TINFER_KERNELS_ONLY)
  list(FILTER sources INCLUDE REGEX "/tests/(main.cpp|core/[^/]*|kernels/[^/]*)$")
endif()
add_executable(tinfer_tests ${sources})
target_link_libraries(tinfer_tests PRIVATE ${layers} doctest::doctest)
target_include_directories(tinfer_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(tinfer_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
# Tests take longer to optimise than to run.
target_compile_options(tinfer_tests PRIVATE -O0)

# The test of many threads alone, for the thread-sanitize preset.
add_executable(tinfer_thread_tests EXCLUDE_FROM_ALL main.cpp api/threads_test.cpp support/onnx_text.cpp)
foreach(property LINK_LIBRARIES INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
  get_target_property(value tinfer_tests ${property})
  set_target_properties(tinfer_thread_tests PROPERTIES ${property} "${value}")
endforeach()
add_test(NAME threads COMMAND tinfer_thread_tests CONFIGURATIONS ThreadSanitize WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(filter "--test-case-exclude=*after a fork")  # QEMU 7.2 itself aborts when a forked process starts a thread.
endif()
list(FILTER sources INCLUDE REGEX "_test.cpp$")
foreach(file IN LISTS sources)
  cmake_path(RELATIVE_PATH file)
  string(REGEX REPLACE "_test.cpp$" "" name ${file})
  string(REPLACE "/" "." name ${name})
  add_test(NAME ${name} COMMAND tinfer_tests --source-file=*tests/${file} ${filter} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

if(TINFER_FUZZ AND NOT TINFER_KERNELS_ONLY)
  add_subdirectory(fuzz)
endif()

if(TARGET tinfer AND BUILD_SHARED_LIBS)
  add_test(NAME package.library COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:tinfer> -DCONFIG=$<CONFIG>
    -DNM=${CMAKE_NM} -DSTRIP=${CMAKE_STRIP} -P ${CMAKE_CURRENT_SOURCE_DIR}/package/CheckLibrary.cmake)
endif()

# The Python tests drive the command, with onnx, ONNX Runtime and NumPy as oracles (requirements/test.txt).
if(TARGET tinfer_cli)
  # Operators and backends that see only what the shared object exports.
  add_library(tinfer_test_plugin MODULE support/plugin.cpp)
  target_link_libraries(tinfer_test_plugin PRIVATE tinfer)
  target_compile_options(tinfer_test_plugin PRIVATE -O0)

  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  file(GLOB python_files CONFIGURE_DEPENDS python/test_*.py)
  foreach(file IN LISTS python_files)
    file(STRINGS ${file} uses_package REGEX "import tinfer|from tinfer")
    if(NOT TARGET tinfer_python AND (uses_package OR file MATCHES "/test_package_[^/]*$"))
      continue()
    endif()
    string(REGEX REPLACE ".*/test_(.*)\\.py$" "python.\\1" name ${file})
    add_test(NAME ${name} COMMAND Python3::Interpreter -m pytest ${file} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT TINFER=$<TARGET_FILE:tinfer_cli>)
  endforeach()

  if(TARGET tinfer_python)
    add_test(NAME differential COMMAND Python3::Interpreter -m differential --count 2500 --trace 0)
    set_tests_properties(differential PROPERTIES
      ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python:${CMAKE_CURRENT_SOURCE_DIR})
  endif()
endif()

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address" AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND TARGET tinfer_cli)
  include(${PROJECT_SOURCE_DIR}/cmake/SanitizedTests.cmake)
endif()

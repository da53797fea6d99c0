# The target tinfer_onnx_schema: C++ classes for ONNX's messages, from the schema of an installed `onnx` package.

find_package(Protobuf CONFIG QUIET GLOBAL)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED GLOBAL)
endif()

# Sets `schema_dir` to the folder of the onnx package that `python` has, if that is 1.16 or later.
function(tinfer_find_schema python)
  # Importing the package would take a second, and need its dependencies.
  execute_process(
    COMMAND ${python} -c "import importlib.util as util; print(util.find_spec('onnx').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(EXISTS "${folder}/onnx-ml.proto")
    file(STRINGS "${folder}/onnx-ml.proto" is_recent REGEX "string overload")
    if(is_recent)
      set(schema_dir ${folder} PARENT_SCOPE)
    endif()
  endif()
endfunction()

set(TINFER_ONNX_SCHEMA_DIR "" CACHE PATH "The folder with onnx-ml.proto and onnx-data.proto (default: ask Python)")
set(schema_dir ${TINFER_ONNX_SCHEMA_DIR})
set(requirements ${PROJECT_SOURCE_DIR}/requirements/build.txt)
set(venv ${PROJECT_BINARY_DIR}/schema-venv)
if(NOT schema_dir)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  tinfer_find_schema(${venv}/bin/python)
  tinfer_find_schema(${Python3_EXECUTABLE})
endif()
if(NOT schema_dir AND NOT FETCHCONTENT_FULLY_DISCONNECTED)
  message(STATUS "Installing the onnx package, for its schema, into ${venv}")
  execute_process(COMMAND ${Python3_EXECUTABLE} -m venv ${venv})
  execute_process(COMMAND ${venv}/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile
    --requirement ${requirements})
  tinfer_find_schema(${venv}/bin/python)
endif()
if(NOT EXISTS "${schema_dir}/onnx-ml.proto")
  message(FATAL_ERROR "ONNX's schema was not found. Either run\n"
    "  python3 -m venv ${venv} && ${venv}/bin/pip install --no-deps -r ${requirements}\n"
    "with TINFER_ONNX_SCHEMA_DIR unset, or set that to a folder with onnx-ml.proto and onnx-data.proto.")
endif()

# One file, in a package of our own, so that a host that links ONNX itself does not clash with it.
set(schema "syntax = \"proto2\";\npackage tinfer.onnx;\noption optimize_for = LITE_RUNTIME;\n")
foreach(name onnx-ml onnx-data)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schema_dir}/${name}.proto)
  file(READ ${schema_dir}/${name}.proto text)
  string(REGEX REPLACE "//[^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n(syntax|package|import|option) [^\n]*" "" text "${text}")
  string(APPEND schema "${text}")
endforeach()
if(NOT schema MATCHES "string overload")
  message(FATAL_ERROR "The schema in ${schema_dir} is too old: onnx 1.16 or later is needed.")
endif()

# Where the reader steps over a tensor's elements, it leaves this in their place (see src/loaders/skeleton.hpp).
string(REPLACE "message TensorProto {" "message TensorProto {
  message Skipped { optional int32 field = 1; optional uint64 offset = 2; optional uint64 length = 3; }
  optional Skipped skipped = 1000;" schema "${schema}")

set(generated ${PROJECT_BINARY_DIR}/generated)
file(CONFIGURE OUTPUT ${generated}/tinfer_onnx.proto CONTENT "${schema}" @ONLY)
add_custom_command(
  OUTPUT ${generated}/tinfer_onnx.pb.cc ${generated}/tinfer_onnx.pb.h
  COMMAND protobuf::protoc --cpp_out=. tinfer_onnx.proto
  DEPENDS ${generated}/tinfer_onnx.proto
  WORKING_DIRECTORY ${generated})

add_library(tinfer_onnx_schema STATIC ${generated}/tinfer_onnx.pb.cc)
target_include_directories(tinfer_onnx_schema SYSTEM PUBLIC ${generated})
target_link_libraries(tinfer_onnx_schema PUBLIC protobuf::libprotobuf-lite)
target_compile_options(tinfer_onnx_schema PRIVATE -Os)

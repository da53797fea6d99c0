# The target tinfer_tensorflow_schema: C++ classes for each .proto file in src/loaders/tensorflow.

set(folder ${PROJECT_SOURCE_DIR}/src/loaders/tensorflow)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB schemas CONFIGURE_DEPENDS ${folder}/*.proto)
add_library(tinfer_tensorflow_schema STATIC)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM name)
  add_custom_command(
    OUTPUT ${generated}/${name}.pb.cc ${generated}/${name}.pb.h
    COMMAND protobuf::protoc --cpp_out=${generated} ${name}.proto
    DEPENDS ${schemas}
    WORKING_DIRECTORY ${folder})
  target_sources(tinfer_tensorflow_schema PRIVATE ${generated}/${name}.pb.cc)
endforeach()
target_include_directories(tinfer_tensorflow_schema SYSTEM PUBLIC ${generated})
target_link_libraries(tinfer_tensorflow_schema PUBLIC protobuf::libprotobuf-lite)
target_compile_options(tinfer_tensorflow_schema PRIVATE -Os)

# And the header of TFLite's schema. FlatBuffers is only headers, so nothing of it is linked.
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_HEADERS flatbuffers/flatbuffers.h REQUIRED)
set(schema ${PROJECT_SOURCE_DIR}/src/loaders/tflite/tflite.fbs)
add_custom_command(
  OUTPUT ${generated}/tflite_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums -o ${generated} ${schema}
  DEPENDS ${schema})
target_sources(tinfer_tensorflow_schema PRIVATE ${generated}/tflite_generated.h)
target_include_directories(tinfer_tensorflow_schema SYSTEM PUBLIC ${FLATBUFFERS_HEADERS})

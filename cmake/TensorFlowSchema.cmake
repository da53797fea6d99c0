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

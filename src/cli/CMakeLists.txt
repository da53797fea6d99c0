find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)

# The command is an ordinary user of the library: it sees only what the shared object exports.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tinfer_cli ${sources})
target_link_libraries(tinfer_cli PRIVATE
  tinfer tinfer_options CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog ${CMAKE_DL_LIBS})
target_compile_definitions(tinfer_cli PRIVATE TINFER_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, and its libraries are slow to compile: so each is compiled once, and for size.
target_compile_options(tinfer_cli PRIVATE $<$<CONFIG:Release>:-Os>)
set_target_properties(tinfer_cli PROPERTIES OUTPUT_NAME tinfer UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(bench.cpp compare.cpp dump.cpp dump_json.cpp eval_report.cpp explain.cpp
  ops.cpp run.cpp verify.cpp PROPERTIES UNITY_GROUP subcommands)
set_source_files_properties(dump_dot.cpp dump_table.cpp dump_text.cpp PROPERTIES UNITY_GROUP views)
set_source_files_properties(eval.cpp eval_inputs.cpp eval_scores.cpp PROPERTIES UNITY_GROUP evaluation)

if(TINFER_BUILD_TESTS)
  add_test(NAME layering.cli COMMAND ${CMAKE_COMMAND} -DLAYER=cli -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
endif()

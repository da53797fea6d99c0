# Each NAME_fuzzer.cpp is the libFuzzer program fuzz_NAME. The other files are what they share. See scripts/fuzz.
file(GLOB targets CONFIGURE_DEPENDS *_fuzzer.cpp)
file(GLOB shared CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM shared ${targets})

add_library(tinfer_fuzz_support STATIC ${shared})
target_link_libraries(tinfer_fuzz_support PUBLIC ${layers})
target_include_directories(tinfer_fuzz_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)

foreach(file IN LISTS targets)
  string(REGEX REPLACE ".*/(.*)_fuzzer\\.cpp$" "fuzz_\\1" name ${file})
  add_executable(${name} ${file})
  target_link_libraries(${name} PRIVATE tinfer_fuzz_support ${layers})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer LINKER:--undefined=LLVMFuzzerInitialize)
endforeach()

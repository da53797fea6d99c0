# What the Python tests need in a build with Clang's AddressSanitizer.

# An interpreter that imports the package must start with the sanitizer's runtime, and with the C++ library, whose
# exceptions the runtime intercepts. The command may inherit both, and so uses that same shared runtime.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET runtime PARENT_PATH runtime_folder)
target_link_options(tinfer_cli PRIVATE -shared-libasan LINKER:-rpath,${runtime_folder})

# CPython does not free all its memory at exit.
set(preload LD_PRELOAD=${runtime}:libstdc++.so.6 LSAN_OPTIONS=detect_leaks=0)
if(TEST differential)
  set_property(TEST differential APPEND PROPERTY ENVIRONMENT ${preload})
endif()

foreach(file IN LISTS python_files)
  string(REGEX REPLACE ".*/test_(.*)\\.py$" "python.\\1" name ${file})
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT TINFER_SANITIZED=1)
  file(STRINGS ${file} imports REGEX "(import|from) .*tinfer")
  if(imports)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT ${preload})
  endif()
endforeach()

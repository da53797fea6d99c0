# An application that uses tinfer, for scripts/test-packages: an installed one, or the repository at TINFER_URL.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)
enable_testing()

if(TINFER_URL)
  function(read_settings result)
    foreach(name BUILD_SHARED_LIBS CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_FLAGS_RELEASE CMAKE_CXX_STANDARD
        CMAKE_CXX_VISIBILITY_PRESET CMAKE_EXPORT_COMPILE_COMMANDS CMAKE_RUNTIME_OUTPUT_DIRECTORY CPACK_GENERATOR)
      string(APPEND settings "${name}=${${name}} ")
    endforeach()
    set(${result} ${settings} PARENT_SCOPE)
  endfunction()

  read_settings(before)
  include(FetchContent)
  FetchContent_Declare(tinfer GIT_REPOSITORY ${TINFER_URL} GIT_TAG ${TINFER_COMMIT})
  FetchContent_MakeAvailable(tinfer)
  read_settings(after)
  if(NOT before STREQUAL after OR TARGET tinfer_cli OR TARGET tinfer_tests)
    message(FATAL_ERROR "tinfer added its command or tests, or changed a setting:\n${before}\n${after}")
  endif()
else()
  find_package(tinfer REQUIRED)
endif()

add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE tinfer::tinfer)

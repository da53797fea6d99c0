# The Python package. An ordinary build leaves it in python/ under the build folder; scikit-build-core makes the wheel.

# nanobind asks for FindPython, which must agree with FindPython3.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(Python_EXECUTABLE ${Python3_EXECUTABLE})
find_package(Python 3.11 COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT Python_FOUND OR NOT nanobind_ROOT)
  set(needs "The Python package needs the headers of Python 3.11 or later, and requirements/build.txt installed")
  if(SKBUILD)
    message(FATAL_ERROR "${needs}.")
  endif()
  message(WARNING "${needs} for ${Python3_EXECUTABLE}. It is left out, with its tests.")
  return()
endif()
find_package(nanobind CONFIG REQUIRED)

# The binding is an ordinary user of the library: it sees only the public headers.
nanobind_add_module(tinfer_python NB_DOMAIN tinfer NB_SUPPRESS_WARNINGS
  src/augment.cpp src/dataset.cpp src/describe.cpp src/images.cpp src/module.cpp src/runner.cpp src/values.cpp)
target_link_libraries(tinfer_python PRIVATE tinfer Python::NumPy)
target_compile_definitions(tinfer_python PRIVATE TINFER_VERSION="${PROJECT_VERSION}")
target_compile_options(tinfer_python PRIVATE
  -Wall -Wextra -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
  $<$<BOOL:${TINFER_WARNINGS_AS_ERRORS}>:-Werror>)
set(package ${CMAKE_CURRENT_BINARY_DIR}/tinfer)
set_target_properties(tinfer_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  set_target_properties(tinfer_python tinfer_cli PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS tinfer_python tinfer_cli tinfer DESTINATION tinfer COMPONENT wheel)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tinfer tinfer/*.py tinfer/*.pyi tinfer/py.typed)
  foreach(file IN LISTS files)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tinfer/${file} ${package}/${file} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/tinfer ${package}/tinfer SYMBOLIC)
endif()

# Fails if a file in src/${LAYER} includes a layer that is not among ${USES}.
cmake_minimum_required(VERSION 3.25)

set(root ${CMAKE_CURRENT_LIST_DIR}/../src)
file(GLOB_RECURSE files RELATIVE ${root} ${root}/${LAYER}/*pp)
foreach(file IN LISTS files)
  file(STRINGS ${root}/${file} includes REGEX "^#include \"[a-z]+/")
  foreach(include IN LISTS includes)
    string(REGEX REPLACE "^#include \"([a-z]+)/.*" "\\1" folder "${include}")
    # A header of the operator interface belongs to the layer that has its code.
    if(include MATCHES "tinfer/op/([a-z_]+)")
      file(GLOB folder RELATIVE ${root} ${root}/*/${CMAKE_MATCH_1}.cpp)
      string(REGEX REPLACE "/.*" "" folder "${folder}")
    endif()
    if(folder AND IS_DIRECTORY ${root}/${folder} AND NOT folder STREQUAL LAYER AND NOT folder IN_LIST USES)
      message(SEND_ERROR "${file} may not include from ${folder}/")
    endif()
  endforeach()
endforeach()

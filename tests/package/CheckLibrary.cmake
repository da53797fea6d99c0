# Fails if the shared ${LIBRARY} exports anything but tinfer's interface, or if its release build is over 8 MB.
cmake_minimum_required(VERSION 3.25)

execute_process(COMMAND ${NM} --dynamic --defined-only --format=just-symbols ${LIBRARY}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" symbols "${symbols}")
if(NOT symbols MATCHES "6tinfer5Model4load")
  message(SEND_ERROR "Model::load is not exported")
endif()
foreach(symbol IN LISTS symbols)
  if(NOT symbol MATCHES "^(tinfer_|_Z[A-Z]+6tinfer)" OR symbol MATCHES "^_Z[A-Z]+6tinfer(4onnx|5Graph|7Program)")
    message(SEND_ERROR "${symbol} is exported")
  endif()
endforeach()

if(CONFIG STREQUAL "Release")
  execute_process(COMMAND ${STRIP} -o stripped.so ${LIBRARY} COMMAND_ERROR_IS_FATAL ANY)
  file(SIZE stripped.so size)
  file(REMOVE stripped.so)
  message(STATUS "Stripped, the library has ${size} bytes")
  if(size GREATER 8000000)
    message(SEND_ERROR "That is over 8 MB")
  endif()
endif()

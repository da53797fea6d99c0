# An application in C alone that uses an installed tinfer, for scripts/test-packages.
cmake_minimum_required(VERSION 3.25)
project(consumer C)

find_package(tinfer REQUIRED)
add_executable(classify ../../../examples/classify_c.c)
target_link_libraries(classify PRIVATE tinfer::tinfer)

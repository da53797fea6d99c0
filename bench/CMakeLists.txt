add_executable(tinfer_overhead overhead.cpp)
target_link_libraries(tinfer_overhead PRIVATE tinfer::tinfer)

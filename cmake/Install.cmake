# What `cmake --install` and `cpack` give. The installed tree can be moved: every path in it is relative.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Before 1.0, each minor version may break the binary interface.
set_target_properties(tinfer PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
install(TARGETS tinfer EXPORT tinfer INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/tinfer TYPE INCLUDE)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

if(TINFER_BUILD_CLI)
  file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(tinfer_cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_library})
  install(TARGETS tinfer_cli)
endif()

# What a user of the static library must link as well, for both the CMake config and tinfer.pc.
if(NOT BUILD_SHARED_LIBS)
  set(static_modules "fmt protobuf-lite re2 minizip zlib")
  set(static_flags -lunistring -ldl -pthread -lstdc++ -lm)
  target_link_libraries(tinfer PRIVATE "$<INSTALL_INTERFACE:PkgConfig::tinfer_dependencies;${static_flags}>")
  list(JOIN static_flags " " static_flags)
endif()

set(package ${PROJECT_BINARY_DIR}/package)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tinfer)
configure_file(cmake/tinferConfig.cmake.in ${package}/tinferConfig.cmake @ONLY)
write_basic_package_version_file(${package}/tinferConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT tinfer NAMESPACE tinfer:: FILE tinferTargets.cmake DESTINATION ${config_dir})
install(FILES ${package}/tinferConfig.cmake ${package}/tinferConfigVersion.cmake DESTINATION ${config_dir})

file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tinfer.pc.in ${package}/tinfer.pc @ONLY)
install(FILES ${package}/tinfer.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The tinfer maintainers")
  set(CPACK_PACKAGE_DESCRIPTION "The library, its C and C++ headers, and the tinfer command.")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  # They, and the libpng and libjpeg that Leptonica brings, are loaded only for an image, so no binary names them.
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "liblept5 | libleptonica6, libexif12")
  if(NOT BUILD_SHARED_LIBS)
    set(CPACK_DEBIAN_PACKAGE_DEPENDS
      "pkg-config, libfmt-dev, libprotobuf-dev, libre2-dev, libminizip-dev, zlib1g-dev, libunistring-dev")
  endif()
  include(CPack)
endif()

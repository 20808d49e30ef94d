# The programs find each other, and the Python package, as in a build folder. So
# that lies whole under lib/oslo, and bin holds links to it.
set(home lib/oslo)

# Else CMake pads their search path with empty entries, which mean the working
# folder.
set_target_properties(oslo oslo-opt PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS oslo oslo-opt DESTINATION ${home}/bin COMPONENT Programs)
foreach(runtime oslo-runtime-cpu oslo-runtime-cuda)
  if(TARGET ${runtime})
    install(TARGETS ${runtime} DESTINATION ${home}/bin COMPONENT Programs)
  endif()
endforeach()
install(DIRECTORY ../python/oslo_opt DESTINATION ${home}/python
  COMPONENT Programs PATTERN __pycache__ EXCLUDE)

foreach(program oslo oslo-opt)
  file(CREATE_LINK ../${home}/bin/${program} ${CMAKE_CURRENT_BINARY_DIR}/${program}
    SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${program} DESTINATION bin)
endforeach()
install(FILES completion.bash DESTINATION share/bash-completion/completions
  RENAME oslo)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/oslo)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/oslo
  PATTERN __pycache__ EXCLUDE)

# What a pass on the model needs, and no more: later releases must keep it.
set(dialect Indices.h Optimizer.h OsloAttrs.h OsloOps.h Scalar.h ShardingRule.h
  TensorBuilder.h)
list(TRANSFORM dialect PREPEND ${PROJECT_SOURCE_DIR}/dialects/oslo/)
foreach(generated Attrs Dialect Enums Interfaces Ops)
  list(APPEND dialect ${PROJECT_BINARY_DIR}/dialects/oslo/Oslo${generated}.h.inc)
endforeach()
install(FILES ${dialect} DESTINATION include/oslo/dialects/oslo)

include(CMakePackageConfigHelpers)
configure_package_config_file(OsloConfig.cmake.in OsloConfig.cmake
  INSTALL_DESTINATION lib/cmake/Oslo)
write_basic_package_version_file(OsloConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/OsloConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/OsloConfigVersion.cmake
  DESTINATION lib/cmake/Oslo)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME oslo)
set(CPACK_PACKAGE_CONTACT "The Oslo developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY
  "Compiler that plans and runs the training of a model on many devices")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdnnl2, openmpi-bin, python3")
include(CPack)

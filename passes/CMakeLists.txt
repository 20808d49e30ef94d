oslo_tablegen(OsloPassesGen Passes.td Passes.h.inc "-gen-pass-decls -name Oslo")

foreach(folder segment autodiff partition codegen memory pipeline schedule
               check plan emit)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

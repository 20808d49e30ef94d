add_executable(oslo-opt CompilePipeline.cpp ImportPass.cpp SimulatePass.cpp
  oslo-opt.cpp)
# Pass plug-ins take the dialects from it.
set_target_properties(oslo-opt PROPERTIES ENABLE_EXPORTS ON)
target_precompile_headers(oslo-opt REUSE_FROM OsloPrecompiled)
target_link_libraries(oslo-opt PRIVATE OsloImport OsloPasses OsloReport)
set_property(SOURCE oslo-opt.cpp
  PROPERTY COMPILE_DEFINITIONS OSLO_VERSION="${PROJECT_VERSION}")

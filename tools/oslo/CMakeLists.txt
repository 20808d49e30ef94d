file(GLOB schemas CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/schema/*.schema.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schemas})
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM name)
  file(READ ${schema} text)
  string(APPEND schema_rows "{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT Schemas.inc CONTENT "@schema_rows@" @ONLY)

add_executable(oslo
  ActivationTable.cpp
  BatchScript.cpp
  BuildCache.cpp
  Bundle.cpp
  CommandLine.cpp
  Compilation.cpp
  Flag.cpp
  Forecast.cpp
  GeneratedData.cpp
  Main.cpp
  ModelFlags.cpp
  OptimizerFlags.cpp
  Output.cpp
  PlanFile.cpp
  PlanFlags.cpp
  ReportFlags.cpp
  RunCommand.cpp
  RuntimeFlags.cpp
  StoredPlans.cpp
  Sweep.cpp
  TextData.cpp
  TextFiles.cpp
  Versus.cpp
  commands/Build.cpp
  commands/Calibrate.cpp
  commands/Completion.cpp
  commands/Doctor.cpp
  commands/Evaluate.cpp
  commands/Export.cpp
  commands/Import.cpp
  commands/Plan.cpp
  commands/Predict.cpp
  commands/Rehearse.cpp
  commands/Report.cpp
  commands/Schema.cpp
  commands/Tokenize.cpp
  commands/Train.cpp
  export/Merge.cpp
  export/Trained.cpp
  rehearse/Agreement.cpp
  rehearse/Recomputation.cpp
  rehearse/SmallLayout.cpp
  rehearse/SmallModel.cpp
  rehearse/Trial.cpp
)
set_property(SOURCE CommandLine.cpp
  PROPERTY COMPILE_DEFINITIONS OSLO_VERSION="${PROJECT_VERSION}")
target_precompile_headers(oslo REUSE_FROM OsloPrecompiled)
target_link_libraries(oslo PRIVATE
  OsloCalibrate OsloImport OsloPasses OsloReport OsloTrainer)

# A planned binary starts as a copy of one of these.
foreach(runtime oslo-runtime-cpu oslo-runtime-cuda)
  if(TARGET ${runtime})
    add_dependencies(oslo ${runtime})
  endif()
endforeach()

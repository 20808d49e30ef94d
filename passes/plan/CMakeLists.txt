set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS presets.json)
file(READ presets.json presets)
file(CONFIGURE OUTPUT presets.json.inc CONTENT "R\"json(@presets@)json\"" @ONLY)

oslo_library(OsloPlanInputs Bytes.cpp Cluster.cpp LocalCluster.cpp Pins.cpp
  LINKS OsloDialect)

oslo_library(OsloPlan
  Candidates.cpp
  Estimate.cpp
  Plan.cpp
  PlanReader.cpp
  PlanPass.cpp
  PlanWriter.cpp
  Problem.cpp
  Profile.cpp
  Roofline.cpp
  Search.cpp
  StageCuts.cpp
  StageKnapsack.cpp
  TensorSplits.cpp
  LINKS OsloAllocate OsloPlanInputs OsloSchedule OsloSplit)
# libstdc++ 12's stable_sort calls a function that it has itself deprecated.
set_source_files_properties(Search.cpp StageKnapsack.cpp
  PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS presets.json)
file(READ presets.json presets)
file(CONFIGURE OUTPUT presets.json.inc CONTENT "R\"json(@presets@)json\"" @ONLY)

oslo_library(OsloPlanInputs
  Bytes.cpp Cluster.cpp JsonReader.cpp LocalCluster.cpp Pins.cpp
  LINKS OsloDialect)

oslo_library(OsloPlan
  ActivationList.cpp
  Advice.cpp
  Allocation.cpp
  CallCosts.cpp
  Candidates.cpp
  Confirm.cpp
  Estimate.cpp
  Footprint.cpp
  Grids.cpp
  Layers.cpp
  Leanest.cpp
  Measurements.cpp
  NamedCuts.cpp
  Placer.cpp
  Plan.cpp
  PlanPass.cpp
  PlanReader.cpp
  PlanWriter.cpp
  PolicyCheck.cpp
  PolicyFile.cpp
  Problem.cpp
  Profile.cpp
  Relaxation.cpp
  Roofline.cpp
  Search.cpp
  StageCuts.cpp
  StageKnapsack.cpp
  TensorSplits.cpp
  LINKS OsloAllocate OsloPlanInputs OsloSchedule OsloSplit)
# libstdc++ 12's stable_sort calls a function that it has itself deprecated.
target_compile_options(OsloPlanInputs PRIVATE -Wno-deprecated-declarations)
target_compile_options(OsloPlan PRIVATE -Wno-deprecated-declarations)

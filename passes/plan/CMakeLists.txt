set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cluster/presets.json)
file(READ cluster/presets.json presets)
file(CONFIGURE OUTPUT cluster/presets.json.inc
  CONTENT "R\"json(@presets@)json\"" @ONLY)

oslo_library(OsloPlanInputs
  cluster/Cluster.cpp
  cluster/LocalCluster.cpp
  json/Bottleneck.cpp
  json/Digest.cpp
  json/JsonPrinter.cpp
  json/LayoutWords.cpp
  json/Numbers.cpp
  json/PlanText.cpp
  json/Summary.cpp
  problem/LayoutPins.cpp
  problem/Pins.cpp
  text/Bytes.cpp
  text/JsonReader.cpp
  text/JsonText.cpp
  LINKS OsloDialect OsloSupport)

oslo_library(OsloPlan
  PlanPass.cpp
  cost/CallCosts.cpp
  cost/CpuTimes.cpp
  cost/Estimate.cpp
  cost/Footprint.cpp
  cost/GpuTimes.cpp
  cost/Hardware.cpp
  cost/KernelShapes.cpp
  cost/KernelTimes.cpp
  cost/Measurements.cpp
  cost/NcclAlgorithms.cpp
  cost/Network.cpp
  cost/Overlap.cpp
  cost/PartLoads.cpp
  cost/Profile.cpp
  cost/Reserve.cpp
  cost/Script.cpp
  cost/Streams.cpp
  cost/Topology.cpp
  json/ActivationList.cpp
  json/Detail.cpp
  json/Differences.cpp
  json/Fates.cpp
  json/Graph.cpp
  json/GraphDataflow.cpp
  json/GraphFolding.cpp
  json/LayoutEdits.cpp
  json/MemoryWriter.cpp
  json/Mesh.cpp
  json/ModelRecord.cpp
  json/PlanReader.cpp
  json/PlanWriter.cpp
  json/RunnersUp.cpp
  json/TimelineWriter.cpp
  json/TrainerRecord.cpp
  problem/Layers.cpp
  problem/NamedCuts.cpp
  problem/Plan.cpp
  problem/PolicyCheck.cpp
  problem/PolicyFile.cpp
  problem/Problem.cpp
  problem/Trainer.cpp
  search/Advice.cpp
  search/BestFirst.cpp
  search/Bounds.cpp
  search/Bubbles.cpp
  search/Candidates.cpp
  search/Confirm.cpp
  search/Grids.cpp
  search/LeanFamilies.cpp
  search/Leanest.cpp
  search/Microbatches.cpp
  search/Placer.cpp
  search/Polish.cpp
  search/Probes.cpp
  search/Relaxation.cpp
  search/RunnersUp.cpp
  search/Search.cpp
  search/StageCuts.cpp
  search/StageKnapsack.cpp
  search/TensorSplits.cpp
  search/splits/Choices.cpp
  search/splits/Orders.cpp
  search/splits/Prices.cpp
  search/splits/Sketch.cpp
  search/TimeCuts.cpp
  simulate/Allocation.cpp
  simulate/Coarsening.cpp
  simulate/LiveTensors.cpp
  simulate/MemoryCurve.cpp
  simulate/Occupancy.cpp
  simulate/Recorder.cpp
  simulate/Simulator.cpp
  trainers/Decoder.cpp
  trainers/DeepSpeed.cpp
  trainers/Megatron.cpp
  trainers/TorchTrainer.cpp
  trainers/Torchtitan.cpp
  LINKS OsloAllocate OsloPlanInputs OsloSchedule OsloSplit)
# libstdc++ 12's stable_sort calls a function that it has itself deprecated.
target_compile_options(OsloPlanInputs PRIVATE -Wno-deprecated-declarations)
target_compile_options(OsloPlan PRIVATE -Wno-deprecated-declarations)

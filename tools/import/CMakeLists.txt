find_package(CURL 7.85 REQUIRED)
# Debian's CMake package for libzip also wants its command-line tools.
find_library(OSLO_ZIP zip REQUIRED)

oslo_library(OsloImport
  BuiltInShapes.cpp
  Config.cpp
  Graft.cpp
  Http.cpp
  Hub.cpp
  InitialWeights.cpp
  Messages.cpp
  ModelSource.cpp
  Python.cpp
  RawModel.cpp
  System.cpp
  Workspace.cpp
  arrays/ArrayConstants.cpp
  arrays/ArrayReductions.cpp
  arrays/Arrays.cpp
  arrays/ComplexArrays.cpp
  arrays/Formulas.cpp
  arrays/Fourier.cpp
  arrays/Indexing.cpp
  arrays/Ramps.cpp
  arrays/Resampling.cpp
  arrays/Sorting.cpp
  arrays/Spatial.cpp
  dispatch/Import.cpp
  families/Activation.cpp
  families/ConfigImport.cpp
  families/Gpt2.cpp
  families/LanguageModel.cpp
  families/Llama.cpp
  families/Rotary.cpp
  families/SparseMlp.cpp
  families/TransformersImport.cpp
  stablehlo/ComplexOps.cpp
  stablehlo/ControlOps.cpp
  stablehlo/Dialects.cpp
  stablehlo/ElementwiseOps.cpp
  stablehlo/Import.cpp
  stablehlo/IndexingOps.cpp
  stablehlo/Interpreter.cpp
  stablehlo/Paths.cpp
  stablehlo/ReductionOps.cpp
  stablehlo/ShapeOps.cpp
  stablehlo/Table.cpp
  stablehlo/WindowOps.cpp
  torch/ActivationOps.cpp
  torch/Archive.cpp
  torch/Call.cpp
  torch/Complex.cpp
  torch/CreationOps.cpp
  torch/ElementwiseOps.cpp
  torch/Environment.cpp
  torch/Export.cpp
  torch/FourierOps.cpp
  torch/IndexingOps.cpp
  torch/InputShapes.cpp
  torch/Interpreter.cpp
  torch/Layers.cpp
  torch/LossOps.cpp
  torch/NormOps.cpp
  torch/PatchOps.cpp
  torch/Payloads.cpp
  torch/ProductOps.cpp
  torch/Pt2Import.cpp
  torch/RandomOps.cpp
  torch/RecurrentOps.cpp
  torch/ReductionOps.cpp
  torch/Schema.cpp
  torch/Selections.cpp
  torch/ShapeOps.cpp
  torch/Sizes.cpp
  torch/SpatialOps.cpp
  torch/Table.cpp
  torch/Tensor.cpp
  torch/Trees.cpp
  torch/ViewOps.cpp
  LINKS OsloDialect OsloCheckpoint OsloExperts OsloPlanInputs OsloSimplify
        CURL::libcurl ${OSLO_ZIP} nlohmann_json::nlohmann_json)

# The compiler looks for the exporter here.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tools/python ${PROJECT_BINARY_DIR}/python
  SYMBOLIC)

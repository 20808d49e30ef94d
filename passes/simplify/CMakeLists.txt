oslo_tablegen(OsloSimplifyGen Passes.td
  Passes.h.inc "-gen-pass-decls -name OsloSimplify")

oslo_library(OsloSimplify
  AddMetrics.cpp
  CleanUp.cpp
  Dataflow.cpp
  Expression.cpp
  Factors.cpp
  FindAttention.cpp
  FindComposites.cpp
  FindTransforms.cpp
  Formula.cpp
  LimitInputs.cpp
  MarkSamples.cpp
  MatchNorms.cpp
  MatchSoftmax.cpp
  MergeMaps.cpp
  Modes.cpp
  Modules.cpp
  NameActivations.cpp
  Origins.cpp
  Polynomial.cpp
  Ranges.cpp
  SampleDims.cpp
  SampleSum.cpp
  Scores.cpp
  SetPrecision.cpp
  ShowFactors.cpp
  Simplify.cpp
  SplitLoss.cpp
  TrimSpectra.cpp
  View.cpp
  LINKS OsloDialect)

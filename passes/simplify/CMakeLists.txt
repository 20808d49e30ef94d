oslo_tablegen(OsloSimplifyGen Passes.td
  Passes.h.inc "-gen-pass-decls -name OsloSimplify")

oslo_library(OsloSimplify
  CleanUp.cpp
  Expression.cpp
  Factors.cpp
  FindAttention.cpp
  FindComposites.cpp
  Formula.cpp
  MatchNorms.cpp
  MatchSoftmax.cpp
  MergeMaps.cpp
  Origins.cpp
  Polynomial.cpp
  Ranges.cpp
  Scores.cpp
  ShowFactors.cpp
  Simplify.cpp
  View.cpp
  LINKS OsloDialect)

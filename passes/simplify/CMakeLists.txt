oslo_tablegen(OsloSimplifyGen Passes.td
  Passes.h.inc "-gen-pass-decls -name OsloSimplify")

oslo_library(OsloSimplify
  CleanUp.cpp
  Expression.cpp
  MergeMaps.cpp
  Origins.cpp
  Simplify.cpp
  LINKS OsloDialect)

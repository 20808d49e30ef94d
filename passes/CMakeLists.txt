oslo_tablegen(OsloPassesGen Passes.td Passes.h.inc "-gen-pass-decls -name Oslo")

foreach(folder forward segment autodiff plan partition memory codegen pipeline schedule
               check emit finetune experts simplify)
  add_subdirectory(${folder})
endforeach()

oslo_library(OsloPasses Pipeline.cpp
  LINKS OsloCheck OsloEmit OsloExperts OsloFineTune OsloPlan
        OsloSegment OsloSimplify)

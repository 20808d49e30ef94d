oslo_tablegen(OsloPassesGen Passes.td Passes.h.inc "-gen-pass-decls -name Oslo")

foreach(folder forward segment autodiff plan partition memory codegen pipeline schedule
               check emit finetune experts simplify)
  add_subdirectory(${folder})
endforeach()

add_library(OsloPasses INTERFACE)
target_link_libraries(OsloPasses INTERFACE
  OsloCheck OsloEmit OsloExperts OsloFineTune OsloPlan OsloSegment OsloSimplify)

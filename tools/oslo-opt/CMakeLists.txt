add_executable(oslo-opt oslo-opt.cpp)
target_link_libraries(oslo-opt PRIVATE
  OsloAllocate
  OsloCheck
  OsloCodegen
  OsloDialect
  OsloEmit
)

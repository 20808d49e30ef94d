find_package(Threads REQUIRED)

add_library(OsloCpuLibrary STATIC
  ThreadPool.cpp)
target_link_libraries(OsloCpuLibrary PUBLIC OsloRuntimeOptions Threads::Threads)

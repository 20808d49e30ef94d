find_package(Threads REQUIRED)

oslo_runtime_library(OsloCpuLibrary
  Attention.cpp
  Matmul.cpp
  ThreadPool.cpp
  LINKS Threads::Threads)

# The vector kernels are compiled once for each `Isa`. They are optimised in
# every build type: a library function that was not inlined would be shared
# between them, whatever instructions it holds.
function(oslo_cpu_kernels isa)
  add_library(OsloCpu${isa} OBJECT AttentionKernel.cpp MatmulPacked.cpp)
  target_compile_definitions(OsloCpu${isa} PRIVATE OSLO_ISA=${isa})
  target_compile_options(OsloCpu${isa} PRIVATE -O2 -ffp-contract=fast ${ARGN})
  target_link_libraries(OsloCpu${isa} PRIVATE OsloRuntimeOptions)
  target_sources(OsloCpuLibrary PRIVATE $<TARGET_OBJECTS:OsloCpu${isa}>)
endfunction()
oslo_cpu_kernels(Baseline)
oslo_cpu_kernels(Avx2 -mavx2 -mfma)
oslo_cpu_kernels(Avx512 -mavx512f -mfma)

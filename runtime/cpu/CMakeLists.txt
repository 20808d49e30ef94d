find_package(Threads REQUIRED)

oslo_runtime_library(OsloCpuLibrary
  Attention.cpp
  Convolution.cpp
  Matmul.cpp
  ThreadPool.cpp
  LINKS Threads::Threads)

# The vector kernels are compiled once for each `Isa`. They are optimised in
# every build type: a library function that was not inlined would be shared
# between them, whatever instructions it holds.
function(oslo_cpu_kernels isa)
  add_library(OsloCpu${isa} OBJECT
    AttentionKernel.cpp ConvolutionKernel.cpp DepthwiseKernel.cpp
    MatmulPacked.cpp WinogradKernel.cpp)
  target_compile_definitions(OsloCpu${isa} PRIVATE OSLO_ISA=${isa})
  target_compile_options(OsloCpu${isa} PRIVATE -O2 -ffp-contract=fast ${ARGN})
  target_link_libraries(OsloCpu${isa} PRIVATE OsloRuntimeOptions)
  target_sources(OsloCpuLibrary PRIVATE $<TARGET_OBJECTS:OsloCpu${isa}>)
endfunction()
oslo_cpu_kernels(Baseline)
oslo_cpu_kernels(Avx2 -mavx2 -mfma -mf16c)
oslo_cpu_kernels(Avx512 -mavx512f -mfma -mf16c)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)

oslo_runtime_library(OsloCpuBackend
  CpuBackend.cpp CpuCommunicator.cpp CpuDevice.cpp MemoryLink.cpp MpiLink.cpp
  Reduce.cpp StreamLink.cpp TcpLink.cpp
  LINKS OsloCpuLibrary OsloLaunch)
target_link_libraries(OsloCpuBackend PRIVATE MPI::MPI_CXX)

add_executable(oslo-runtime-cpu Main.cpp)
target_link_libraries(oslo-runtime-cpu PRIVATE OsloCpuBackend OsloMain)
# FindMPI adds the old C++ bindings, which a planned binary should not need.
target_link_options(oslo-runtime-cpu PRIVATE LINKER:--as-needed)

# oneDNN's own CMake package is passed over: Debian's wants OpenCL's headers.
find_library(OSLO_ONEDNN dnnl)
find_path(OSLO_ONEDNN_INCLUDE dnnl.hpp)
if(OSLO_ONEDNN AND OSLO_ONEDNN_INCLUDE)
  target_sources(OsloCpuLibrary PRIVATE MatmulOneDnn.cpp)
  target_compile_definitions(OsloCpuLibrary PUBLIC OSLO_HAVE_ONEDNN)
  target_include_directories(OsloCpuLibrary SYSTEM PRIVATE
    ${OSLO_ONEDNN_INCLUDE})
  target_link_libraries(OsloCpuLibrary PRIVATE ${OSLO_ONEDNN} ${CMAKE_DL_LIBS})
else()
  message(STATUS "oneDNN not found: CPU ranks will not use bf16 instructions")
endif()

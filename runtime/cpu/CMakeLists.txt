find_package(Threads REQUIRED)

oslo_runtime_library(OsloCpuLibrary
  Attention.cpp
  Convolution.cpp
  Matmul.cpp
  ThreadPool.cpp
  LINKS OsloSupport Threads::Threads)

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

# Of MPI and oneDNN only headers are needed: they are opened at run time.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)

oslo_runtime_library(OsloCpuBackend
  CpuBackend.cpp CpuCommunicator.cpp CpuDevice.cpp MemoryLink.cpp MpiLink.cpp
  Reduce.cpp StreamLink.cpp TcpLink.cpp
  LINKS OsloCpuLibrary OsloLaunch)
target_include_directories(OsloCpuBackend SYSTEM PRIVATE ${MPI_CXX_INCLUDE_DIRS})
target_compile_definitions(OsloCpuBackend PRIVATE OMPI_SKIP_MPICXX)

oslo_runtime_executable(oslo-runtime-cpu OsloCpuBackend)

# oneDNN's own CMake package is passed over: Debian's wants OpenCL's headers.
find_path(OSLO_ONEDNN_INCLUDE dnnl.hpp)
if(OSLO_ONEDNN_INCLUDE)
  file(GLOB headers ${OSLO_ONEDNN_INCLUDE}/oneapi/dnnl/dnnl.h
                    ${OSLO_ONEDNN_INCLUDE}/oneapi/dnnl/dnnl_common.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  set(macros)
  foreach(header IN LISTS headers)
    file(READ ${header} text)
    string(REGEX MATCHALL "DNNL_API[ *\n]+dnnl_[a-z0-9_]+" found "${text}")
    list(TRANSFORM found REPLACE ".*(dnnl_.*)" "#define \\1 OSLO_LATE(\\1)\n")
    string(JOIN "" macros "${macros}" ${found})
  endforeach()
  file(CONFIGURE OUTPUT OneDnnFunctions.inc CONTENT "@macros@" @ONLY)

  target_sources(OsloCpuLibrary PRIVATE MatmulOneDnn.cpp)
  target_compile_definitions(OsloCpuLibrary PUBLIC OSLO_HAVE_ONEDNN)
  target_include_directories(OsloCpuLibrary SYSTEM PRIVATE
    ${OSLO_ONEDNN_INCLUDE} ${CMAKE_CURRENT_BINARY_DIR})
else()
  message(STATUS "oneDNN not found: CPU ranks will not use bf16 instructions")
endif()

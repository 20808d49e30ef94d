option(OSLO_CUDA "Build the runtime for NVIDIA GPUs, if the toolkit is found" ON)
if(NOT OSLO_CUDA)
  return()
endif()

# Only headers are needed: the libraries are opened at run time.
set(includes)
foreach(header cuda cublasLt nccl)
  find_path(OSLO_${header}_INCLUDE_DIR ${header}.h
            HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
            PATH_SUFFIXES include)
  if(NOT OSLO_${header}_INCLUDE_DIR)
    message(STATUS "No ${header}.h: leaving out the CUDA runtime")
    return()
  endif()
  list(APPEND includes ${OSLO_${header}_INCLUDE_DIR})
endforeach()

oslo_runtime_library(OsloCudaBackend
  CudaBackend.cpp CudaDevice.cpp Driver.cpp Kernels.cpp Matmuls.cpp
  Nccl.cpp NcclCommunicator.cpp Queue.cpp Staging.cpp
  SwapMeter.cpp Trail.cpp
  LINKS OsloLaunch)
target_include_directories(OsloCudaBackend SYSTEM PRIVATE ${includes})

find_path(OSLO_cudnn_INCLUDE_DIR cudnn.h HINTS ${includes})
if(OSLO_cudnn_INCLUDE_DIR)
  target_sources(OsloCudaBackend PRIVATE Convolutions.cpp)
  target_include_directories(OsloCudaBackend SYSTEM PRIVATE
    ${OSLO_cudnn_INCLUDE_DIR})
else()
  message(STATUS "No cudnn.h: GPU ranks will refuse convolutions")
  target_sources(OsloCudaBackend PRIVATE NoCudnn.cpp)
endif()

oslo_runtime_executable(oslo-runtime-cuda OsloCudaBackend)

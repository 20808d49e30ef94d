# As for the compiler, a ptxas counts only as part of a whole toolkit.
function(oslo_has_libdevice result ptxas)
  file(REAL_PATH ${ptxas} ptxas)
  cmake_path(GET ptxas PARENT_PATH bin)
  if(NOT EXISTS ${bin}/../nvvm/libdevice)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(OSLO_PTXAS ptxas HINTS ENV CUDA_HOME ENV CUDA_PATH
             PATHS /usr/local/cuda PATH_SUFFIXES bin
             VALIDATOR oslo_has_libdevice)

oslo_unit_test(CudaAttentionTest CudaAttentionTest.cpp
  LINKS OsloCodegen OsloCudaAttention)
target_compile_definitions(CudaAttentionTest PRIVATE OSLO_PTXAS="${OSLO_PTXAS}")

find_program(OSLO_PTXAS ptxas HINTS ENV CUDA_HOME ENV CUDA_PATH
             PATHS /usr/local/cuda PATH_SUFFIXES bin)

oslo_unit_test(CudaAttentionTest CudaAttentionTest.cpp
  LINKS OsloCodegen OsloCudaAttention)
target_compile_definitions(CudaAttentionTest PRIVATE OSLO_PTXAS="${OSLO_PTXAS}")

# The bitcode must come from the LLVM that reads it, whatever compiles the rest.
find_program(OSLO_DEVICE_CLANG clang++ PATHS ${LLVM_TOOLS_BINARY_DIR}
             NO_DEFAULT_PATH REQUIRED)

# LLVM's passes wait until the shape is known. Without a toolkit, clang must be
# told the PTX version that has the builtins.
add_custom_command(
  OUTPUT Attention.bc.inc
  BYPRODUCTS Attention.bc
  COMMAND ${OSLO_DEVICE_CLANG} -x cuda -std=c++20 -Wall -I${PROJECT_SOURCE_DIR}
          --cuda-device-only --cuda-gpu-arch=sm_80 --cuda-feature=+ptx70
          -nocudainc -nocudalib -Wno-unknown-cuda-version
          -O3 -fno-strict-aliasing -Xclang -disable-llvm-passes -emit-llvm
          -MD -MF Attention.d -MT ${CMAKE_CURRENT_BINARY_DIR}/Attention.bc.inc
          -c ${CMAKE_CURRENT_SOURCE_DIR}/device/Attention.cu -o Attention.bc
  COMMAND ${CMAKE_COMMAND} -DINPUT=Attention.bc -DOUTPUT=Attention.bc.inc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedBytes.cmake
  DEPENDS device/Attention.cu EmbedBytes.cmake
  DEPFILE Attention.d
  COMMENT "Compiling the attention kernels to bitcode")

oslo_library(OsloCudaAttention CudaAttention.cpp Tiling.cpp Attention.bc.inc
  LINKS OsloCodegen)

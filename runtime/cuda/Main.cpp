//===- Main.cpp - The runtime for NVIDIA GPUs -----------------------------===//

#include "runtime/main/Main.h"
#include "runtime/cuda/CudaBackend.h"

int main(int argc, char **argv) {
  oslo::runtime::cuda::CudaBackend backend;
  return oslo::runtime::trainerMain(argc, argv, backend);
}

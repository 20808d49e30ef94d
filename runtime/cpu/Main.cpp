//===- Main.cpp - The runtime executable for CPU ranks --------------------===//

#include "runtime/main/Main.h"
#include "runtime/cpu/CpuBackend.h"

int main(int argc, char **argv) {
  oslo::runtime::cpu::CpuBackend backend;
  return oslo::runtime::trainerMain(argc, argv, backend);
}

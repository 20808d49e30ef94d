//===- ToyRuntime.cpp - A runtime that runs the toy model -----------------===//

#include "runtime/main/Main.h"
#include "test/unit/runtime/ToyModel.h"

int main(int argc, char **argv) {
  oslo::runtime::toy::ToyBackend backend;
  return oslo::runtime::trainerMain(argc, argv, backend);
}

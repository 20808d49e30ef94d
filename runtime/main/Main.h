//===- Main.h - The command line of a planned binary ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_MAIN_MAIN_H
#define OSLO_RUNTIME_MAIN_MAIN_H

#include "runtime/backend/Backend.h"

namespace oslo::runtime {

/// Runs the program that is appended to this executable. The exit status is 0
/// when done, 1 on bad input or failure, 2 on wrong usage, or `kStoppedStatus`.
int trainerMain(int argc, char **argv, Backend &backend);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_MAIN_MAIN_H

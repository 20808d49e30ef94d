//===- EntryPoints.h - Choosing what a run does -----------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROGRAM_ENTRYPOINTS_H
#define OSLO_RUNTIME_PROGRAM_ENTRYPOINTS_H

#include "runtime/program/Program.h"

namespace oslo::program {

/// Drops all but the `wanted` entry points, and sizes each stage's memory for
/// the largest of those, so that a back end prepares no more than the run uses.
/// Fails with the reason if the program lacks one.
void keepEntryPoints(Program &program, const std::vector<EntryPoint> &wanted);

/// Those that the program has.
std::vector<EntryPoint> listEntryPoints(const Program &program);

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_ENTRYPOINTS_H

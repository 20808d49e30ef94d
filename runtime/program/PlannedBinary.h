//===- PlannedBinary.h - A runtime with its program -------------*- C++ -*-===//
//
// A planned binary is a runtime executable, then a serialized program, then a
// trailer with the program's size and checksum. Failures throw
// `runtime::Error`.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_PROGRAM_PLANNEDBINARY_H
#define OSLO_RUNTIME_PROGRAM_PLANNEDBINARY_H

#include "runtime/program/Program.h"

#include <filesystem>

namespace oslo::program {

/// "oslo-runtime-cpu" or "oslo-runtime-cuda"; they are installed beside `oslo`.
const char *runtimeExecutableName(Target target);

/// Replaces `output` atomically, and makes it executable.
void writePlannedBinary(const std::filesystem::path &runtimeExecutable,
                        const Program &program,
                        const std::filesystem::path &output);

/// Nothing if `binary` carries no program, as a bare runtime does not.
std::optional<Program>
readPlannedBinary(const std::filesystem::path &binary = "/proc/self/exe");

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_PLANNEDBINARY_H

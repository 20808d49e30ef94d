//===- Probe.h - Times the parts of a program -------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROFILE_PROBE_H
#define OSLO_RUNTIME_PROFILE_PROBE_H

#include "runtime/execute/Rank.h"

#include <filesystem>

namespace oslo::runtime {

/// Fails unless `program` is one that `oslo calibrate` builds: one stage that
/// has no model.
void checkIsProbe(const program::Program &program);

/// Runs each instruction of the step alone, on all ranks at once and on random
/// numbers, in rounds that go on for about `seconds`. The leader writes a line
/// for each to `output`: the seconds that the slowest rank took. That is their
/// lower quartile, since other users of a machine only ever slow it down.
void probe(const Rank &rank, double seconds,
           const std::filesystem::path &output);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_PROFILE_PROBE_H

//===- SaveLayout.h - Which rank writes what of a checkpoint ----*- C++ -*-===//
//
// Every rank derives it from the program alone. Ranks that hold equal copies of
// a tensor share the work of writing it.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_SAVE_SAVELAYOUT_H
#define OSLO_RUNTIME_SAVE_SAVELAYOUT_H

#include "runtime/state/State.h"

namespace oslo::runtime {

/// Bytes of the arena or of the host pool.
struct Extent {
  program::Ref start;
  uint64_t skipped, bytes;
};

/// What rank `index` writes of the changing tensors, in order.
std::vector<Extent> listExtents(const program::Program &program,
                                const StartingState &start, int index);

/// With one part for each rank, which has no salt yet.
Section layOutChanging(const program::Program &program,
                       const StartingState &start);

/// The tensors that `keepConstants` left, each whole in one part. Rank `i`
/// writes part `i`, if there is one.
Section layOutFrozen(const program::Program &program,
                     const StartingState &start,
                     std::vector<WholeTensor> &sources);

std::string nameOfPart(std::string_view kind, int index);

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_SAVE_SAVELAYOUT_H

//===- DataPosition.h - How far a run has read ------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_DATA_DATAPOSITION_H
#define OSLO_RUNTIME_DATA_DATAPOSITION_H

#include "runtime/support/Text.h"

namespace oslo::runtime {

/// Names the batch that comes next. It is the same on all ranks, and under all
/// layouts.
struct DataPosition {
  int64_t epoch = 0, batch = 0;
  /// From Python, of the batch before, to check that a replay arrives at it.
  int64_t digest = 0;

  bool operator==(const DataPosition &) const = default;

  std::string format() const { return concat(epoch, " ", batch, " ", digest); }

  /// Throws `Error`.
  static DataPosition parse(const std::string &text) {
    DataPosition position;
    std::istringstream(text) >> position.epoch >> position.batch >>
        position.digest;
    if (position.format() != text || position.epoch < 0 || position.batch < 0)
      fail("the position in the data is '", text,
           "', but it must be an epoch, a batch and a digest");
    return position;
  }
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_DATA_DATAPOSITION_H

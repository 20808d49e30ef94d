//===- Occupancy.h - What is live at each op of a program -------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_SIMULATE_OCCUPANCY_H
#define OSLO_PASSES_PLAN_SIMULATE_OCCUPANCY_H

#include "passes/memory/Allocate.h"

#include <map>
#include <numeric>

namespace oslo {

/// What device memory holds. `Activations` wait between tasks. Their room is
/// taken for a whole task at once, and is `Vacant` before it is written and
/// after it is read.
enum class Contents : uint8_t {
  Parameters,
  Gradients,
  Optimizer,
  Activations,
  Vacant,
  Working
};
inline constexpr std::array<llvm::StringRef, 6> kContentsKeys{
    "parameters", "gradients", "optimizer", "activations", "vacant", "working"};

/// Never `Vacant`, which only parts of a buffer are.
Contents getContents(exec::AllocOp alloc);

struct LiveBytes {
  std::array<int64_t, kContentsKeys.size()> device = {};
  int64_t host = 0;

  int64_t &operator[](Contents contents) { return device[size_t(contents)]; }
  int64_t getTotal() const { return std::reduce(device.begin(), device.end()); }
  LiveBytes &operator+=(const LiveBytes &other);
  bool operator==(const LiveBytes &) const = default;
};

/// Reads an allocated program, and each of its routines once.
class Occupancy {
public:
  struct Body;
  struct Step {
    mlir::Operation *op = nullptr;
    /// Of the body's own buffers, without a callee's.
    LiveBytes live;
    const Body *callee = nullptr;
  };
  /// A stage or a routine.
  struct Body {
    mlir::Block *block = nullptr;
    /// These count steps from 1.
    LiveRanges ranges;
    std::vector<Step> steps;
    /// The first step with the most on the device, and that with its callees'.
    size_t peakStep = 0;
    LiveBytes peak;
  };
  /// A part of a task's operand that is vacant outside these steps of the task.
  struct Tenancy {
    unsigned operand = 0;
    int64_t offset = 0, bytes = 0;
    size_t first = 0, last = 0;

    bool isVacant(size_t step) const { return step < first || step > last; }
  };

  const Body &getBody(mlir::Block &block);
  /// Of the call at `step` of `stage`. Equal lists are the same list.
  llvm::ArrayRef<Tenancy> getTenancies(const Body &stage, size_t step);

  exec::RoutineOp getCallee(exec::CallOp call);
  mlir::SymbolTableCollection symbols;

private:
  std::map<mlir::Block *, Body> bodies;
  /// By the task, and by whether it is the first and the last to use each of
  /// its operands.
  std::map<std::pair<const Body *, std::vector<bool>>, std::vector<Tenancy>>
      tenancies;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_SIMULATE_OCCUPANCY_H

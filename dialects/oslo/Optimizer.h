//===- Optimizer.h - What a build fixes of the optimizer --------*- C++ -*-===//

#ifndef OSLO_DIALECTS_OSLO_OPTIMIZER_H
#define OSLO_DIALECTS_OSLO_OPTIMIZER_H

#include "mlir/IR/OpImplementation.h"
#include "llvm/Support/Error.h"

namespace oslo {

enum class OptimizerKind : uint8_t {
  Sgd,
  AdamW,
  Adam,
  RmsProp,
  Adagrad,
  Lamb,
  NovoGrad,
};

/// An optimizer with those of its options that take memory. It is spelled as
/// in "rmsprop+momentum+ema". All its numbers come at run time.
struct Optimizer {
  /// Of the f32 buffers that have an element for each of a parameter's.
  llvm::SmallVector<llvm::StringRef> getStateNames() const;
  /// Of the f32s that there is one of for each parameter.
  llvm::SmallVector<llvm::StringRef> getScalarStateNames() const;
  /// How many such buffers there are. The planner asks often.
  int64_t getNumStates() const;
  /// Whether the update waits for norms of whole parameters.
  bool usesNorms() const {
    return kind == OptimizerKind::Lamb || kind == OptimizerKind::NovoGrad;
  }

  bool operator==(const Optimizer &) const = default;

  OptimizerKind kind = OptimizerKind::AdamW;
  bool momentum = false, centered = false, amsgrad = false;
  /// Whether a moving average of the weights is kept, as the last state.
  bool ema = false;
};

/// The error says what is wrong, and what is known.
llvm::Expected<Optimizer> readOptimizer(llvm::StringRef text);
std::optional<Optimizer> symbolizeOptimizer(llvm::StringRef text);
std::string stringifyOptimizer(Optimizer optimizer);

/// For assembly formats.
mlir::ParseResult parseOptimizer(mlir::OpAsmParser &parser,
                                 mlir::StringAttr &attr);
void printOptimizer(mlir::OpAsmPrinter &printer, mlir::Operation *op,
                    mlir::StringAttr attr);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_OPTIMIZER_H

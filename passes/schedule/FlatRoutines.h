//===- FlatRoutines.h - Small routines on gradients and state ---*- C++ -*-===//

#ifndef OSLO_PASSES_SCHEDULE_FLATROUTINES_H
#define OSLO_PASSES_SCHEDULE_FLATROUTINES_H

#include "dialects/oslo/TensorBuilder.h"
#include "passes/schedule/Lowering.h"

namespace oslo {

struct ParameterTable;

/// Some rows of a table's parameters, on the device.
struct UpdateSlice {
  const ParameterTable &table;
  int64_t firstRow = 0;
  /// The gradients, the master copy and the state, element for element.
  mlir::ValueRange buffers;
  mlir::Value squaredNorm;
};

/// Each method calls a routine, which it builds once for each shape. Gradients
/// are f32, at `Setting::LossScale` times their value.
class FlatRoutines {
public:
  explicit FlatRoutines(ProgramBuilder &program) : program(program) {}

  /// The padding of an uneven shard's gradient holds anything. With zeros
  /// there, it adds nothing to the norm, and the weights' padding stays zero.
  void clearPadding(ExecBuilder &b, ParameterOp parameter, mlir::Value grads);
  bool isPadded(ParameterOp parameter);

  void add(ExecBuilder &b, mlir::Value total, mlir::Value term);

  /// Each element counts on the first rank of `replicatedAxes` alone.
  void addSquares(ExecBuilder &b, mlir::Value total, mlir::Value grads,
                  AxisSet replicatedAxes);

  /// Adds to `norms` this rank's part of what the optimizer sums over whole
  /// parameters. The slice touches at most `window` entries.
  void addNorms(ExecBuilder &b, const UpdateSlice &slice, int64_t window,
                mlir::Value norms);
  /// Takes the complete `norms` into the table's scalar state.
  void updateScalars(ExecBuilder &b, const ParameterTable &table,
                     mlir::Value norms, mlir::Value squaredNorm);

  /// Clips and applies the gradients. Changes nothing if the norm is not
  /// finite. `whole` has the norms or the scalar state, if there are any, and
  /// `weights` is the master copy in f32.
  void update(ExecBuilder &b, const UpdateSlice &slice, mlir::Value whole,
              mlir::Value weights);

  /// Adds to the values of buffers the mean of their `changes`, which were
  /// summed over the real samples, and are neither scaled nor clipped.
  void applyChanges(ExecBuilder &b, mlir::Value values, mlir::Value changes);

private:
  /// Gives the new value of each buffer, or null for one that it only reads.
  using Body = llvm::function_ref<llvm::SmallVector<mlir::Value>(
      TensorBuilder &, mlir::ValueRange)>;

  /// `types` are those of the buffers that are read, which come first. They and
  /// `variant` tell routines of one name apart.
  exec::CallOp call(ExecBuilder &b, llvm::StringRef name, mlir::TypeRange types,
                    mlir::Attribute variant, mlir::ValueRange buffers,
                    Body body);

  ProgramBuilder &program;
  llvm::DenseMap<std::tuple<llvm::StringRef, mlir::Type, mlir::Attribute>,
                 Routine>
      routines;
};

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_FLATROUTINES_H

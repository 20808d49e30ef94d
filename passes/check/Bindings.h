//===- Bindings.h - What the trainer gives and takes ------------*- C++ -*-===//

#ifndef OSLO_PASSES_CHECK_BINDINGS_H
#define OSLO_PASSES_CHECK_BINDINGS_H

#include "passes/check/Frame.h"

#include "llvm/ADT/StringMap.h"

namespace oslo {

/// By name, the stages that hold a copy of each parameter.
using ParameterStages = llvm::StringMap<llvm::SmallBitVector>;

ParameterStages findParameterStages(exec::ProgramOp program);

/// By name and operand: the meetings behind the first stage's copy of a metric
/// or a tied weight.
using SharedResults =
    std::map<std::pair<std::string, unsigned>, llvm::SmallBitVector>;

/// The two ends of one stage's step.
class StageBindings {
public:
  StageBindings(exec::StageOp stage, const Ranks &ranks,
                const ParameterStages &parameterStages);

  /// Before the first step.
  void load(Frame &frame) const;
  /// Checks the state and the metrics, and readies `frame` for the next step.
  mlir::LogicalResult endStep(Frame &frame, SharedResults &shared) const;

private:
  struct Binding {
    mlir::OpOperand *buffer;
    Contents contents;
    /// For messages.
    std::string name;
  };

  void addParameter(exec::ParameterOp op, const llvm::SmallBitVector &stages);
  void addTable(exec::TableOp op, const ParameterStages &parameterStages);
  void addInput(exec::InputOp op);
  void shareThinSplits();
  mlir::LogicalResult checkAxes(const Binding &binding,
                                const Contents &found) const;
  mlir::LogicalResult check(const Binding &binding, Frame &frame,
                            SharedResults &shared) const;
  void setBound(Frame &frame) const;

  exec::StageOp stage;
  const Ranks &ranks;
  std::vector<Binding> state, metrics;
  llvm::SmallVector<std::pair<mlir::Value, Pieces>, 0> inputs;
  llvm::DenseSet<mlir::Value> stateAllocs;
};

/// Checks that an output lies on the ranks as it says.
mlir::LogicalResult checkOutput(exec::OutputOp op, const Ranks &ranks,
                                Frame &frame);

} // namespace oslo

#endif // OSLO_PASSES_CHECK_BINDINGS_H

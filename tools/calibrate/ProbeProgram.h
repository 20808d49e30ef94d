//===- ProbeProgram.h - A program of work to be timed -----------*- C++ -*-===//

#ifndef OSLO_TOOLS_CALIBRATE_PROBEPROGRAM_H
#define OSLO_TOOLS_CALIBRATE_PROBEPROGRAM_H

#include "dialects/oslo/TensorBuilder.h"
#include "passes/plan/cluster/Cluster.h"
#include "passes/schedule/ExecBuilder.h"
#include "passes/schedule/ProgramBuilder.h"

namespace oslo {

struct Probe {
  /// What it is one of, as in "products".
  llvm::StringRef family;
  exec::RoutineOp routine;
};

/// A step that calls each probe once, on every device of a cluster. The first
/// probe is empty, and so times the timing.
class ProbeProgram {
public:
  ProbeProgram(mlir::MLIRContext &context, const Cluster &cluster);

  using Function = llvm::function_ref<llvm::SmallVector<mlir::Value>(
      TensorBuilder &, mlir::ValueRange)>;
  /// Of ops on tensors, which are fused and lowered as a model's are.
  void addFunction(llvm::StringRef family, mlir::TypeRange arguments,
                   Function build, int64_t repeats = 1);

  using Body = llvm::function_ref<void(ExecBuilder &, mlir::ValueRange inputs,
                                       mlir::ValueRange outputs)>;
  /// Of ops on buffers of so many bytes.
  void addRoutine(llvm::StringRef family, llvm::ArrayRef<int64_t> inputs,
                  llvm::ArrayRef<int64_t> outputs, Body build,
                  int64_t repeats = 1, bool outputsOnHost = false);

  /// Adds the step, and writes the planned binary. No probe may follow.
  mlir::LogicalResult emit(const std::string &path);

  llvm::ArrayRef<Probe> getProbes() const { return probes; }
  mlir::MLIRContext *getContext() { return module->getContext(); }

  const Cluster &cluster;
  const MeshAttr mesh;

private:
  void add(llvm::StringRef family, exec::RoutineOp routine, size_t inputs,
           int64_t repeats);
  void addStep();

  mlir::OwningOpRef<mlir::ModuleOp> module;
  ProgramBuilder program;
  std::vector<Probe> probes;
  /// Of each probe: how many of its arguments it only reads.
  std::vector<size_t> inputCounts;
};

/// Adds what tells each figure of the program's cluster apart.
void addProbes(ProbeProgram &program);

} // namespace oslo

#endif // OSLO_TOOLS_CALIBRATE_PROBEPROGRAM_H

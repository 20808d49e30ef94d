//===- GraphDataflow.h - A segment as one rank runs it ----------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_JSON_GRAPHDATAFLOW_H
#define OSLO_PASSES_PLAN_JSON_GRAPHDATAFLOW_H

#include "passes/plan/cost/Hardware.h"
#include "passes/plan/json/Fates.h"

#include "mlir/IR/AsmState.h"

namespace oslo {

/// Its type and shapes, and how it lies on `mesh`.
llvm::json::Object describeTensor(llvm::StringRef name, mlir::Type global,
                                  LayoutAttr layout, MeshAttr mesh);

/// One segment, partitioned as it is for the planned binary.
class SegmentDataflow {
public:
  SegmentDataflow(const Problem &problem, const Plan &plan,
                  const Sharding &sharding, const Hardware &hardware,
                  CallOp first);

  /// Gives the index of the call's entry in the segment's `fates`.
  size_t addCall(size_t call);

  /// The `nodes`, `tensors` and `fates`, once all calls are added.
  llvm::json::Object describe();

  const std::string &getText() const { return text; }

private:
  void addPort(const Port &port, bool isResult, bool isBackward);
  void addGroup(llvm::ArrayRef<mlir::Operation *> ops, bool isBackward);
  llvm::json::Object describeExchange(CollectiveOp op) const;
  llvm::StringRef getName(mlir::Value value) const;
  size_t addTensor(mlir::Value value);
  bool isEverHeld(mlir::Value value) const;

  const Problem &problem;
  const Plan &plan;
  const Hardware &hardware;
  CallOp first;
  mlir::OwningOpRef<mlir::func::FuncOp> graph;
  RematProblem remat;
  std::string text;
  mlir::AsmState::LocationMap lines;

  /// By `remat`, `price` and `choice`.
  std::map<std::tuple<Remat, int64_t, int64_t>, OpSet> recomputed;
  std::vector<Fates> fates;
  /// Of the ops that some node shows.
  OpSet shown;
  llvm::MapVector<mlir::Value, size_t> tensors;
  llvm::json::Array nodes;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_JSON_GRAPHDATAFLOW_H

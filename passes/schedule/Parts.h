//===- Parts.h - The calls that each task runs ------------------*- C++ -*-===//

#ifndef OSLO_PASSES_SCHEDULE_PARTS_H
#define OSLO_PASSES_SCHEDULE_PARTS_H

#include "passes/pipeline/Table.h"
#include "passes/schedule/Lowering.h"

namespace oslo {

inline int64_t getStage(CallOp call) {
  return call.getPlacementAttr().getStage();
}

/// Some functions of one call, back to back. Copies and collectives are started
/// and awaited between two of these.
struct Slot {
  CallOp call;
  llvm::SmallVector<Phase, 2> phases;
};

/// A model's calls as the parts of a pipeline, each a chunk of a stage, with
/// the routines of their functions.
class Parts {
public:
  /// Lowers every function into `program`. A follower has the pipeline of its
  /// `leader`, of which some parts may have no calls.
  static mlir::FailureOr<Parts> create(ModelOp model, PlanOp plan,
                                       ProgramBuilder &program,
                                       const Parts *leader = nullptr);

  llvm::ArrayRef<CallOp> getCalls(int64_t part) const { return calls[part]; }
  CallOp getLastCall() const { return lastCall; }
  int64_t getPart(CallOp call) const { return places.at(call).part; }
  /// Within its part.
  int64_t getPosition(CallOp call) const { return places.at(call).position; }

  /// Has no op and no arguments if the segment has no such function.
  const Routine &getRoutine(CallOp call, Phase phase) const;

  /// What a task does, in order.
  std::vector<Slot> getSlots(int64_t part, Work work) const;

  /// A part's last call is never replayed, since nothing would be gained.
  bool isReplayed(CallOp call) const;
  /// Whether the backward pass makes `edge` again, by a replay.
  bool isRemade(mlir::Value edge) const;
  bool crossesParts(mlir::Value edge) const {
    return getPart(getProducer(edge)) != getPart(getConsumer(edge));
  }
  bool hasGradient(mlir::Value edge) const;
  /// Of one rank's shard.
  int64_t getEdgeBytes(mlir::Value edge) const;

  static CallOp getProducer(mlir::Value edge) {
    return edge.getDefiningOp<CallOp>();
  }
  static CallOp getConsumer(mlir::Value edge) {
    return llvm::cast<CallOp>(*edge.user_begin());
  }

  PipelineShape shape;
  Table table;
  /// Whether some weight gradients run apart from their input gradients.
  bool splitsBackward = false;
  bool isForwardOnly = false;

private:
  struct Place {
    int64_t part, position;
  };

  mlir::LogicalResult groupCalls(ModelOp model, PlanOp plan);
  void add(CallOp call, int64_t part);
  mlir::LogicalResult lowerSegments(ModelOp model, ProgramBuilder &program);
  void keepForwardTasks();

  CallOp lastCall;
  std::vector<llvm::SmallVector<CallOp>> calls;
  llvm::DenseMap<mlir::Operation *, Place> places;
  llvm::DenseMap<std::pair<mlir::Attribute, Phase>, Routine> routines;
};

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_PARTS_H

//===- ScopeOps.cpp - Programs, kernels, routines, stages and calls -------===//

#include "dialects/exec/Programs.h"
#include "dialects/exec/Verification.h"
#include "dialects/oslo/OsloOps.h"

using namespace mlir;

namespace oslo::exec {

LogicalResult ProgramOp::verifyRegions() {
  int64_t stages = 0;
  for (Operation &op : *getBody()) {
    if (!isa<KernelOp, RoutineOp, StageOp>(op))
      return op.emitOpError()
             << "is in a program, which holds kernels, routines and stages";
    auto stage = dyn_cast<StageOp>(op);
    if (stage && stage.getIndex() != stages++)
      return stage.emitOpError()
             << "has index " << stage.getIndex() << ", wanted " << stages - 1;
  }
  if (stages != getMesh().getPp())
    return emitOpError() << "has " << stages << " stages, wanted the mesh's "
                         << getMesh().getPp();
  return success();
}

LogicalResult KernelOp::verify() {
  Block &body = *getBody();
  if (body.empty() || !isa<YieldOp>(body.back()) ||
      body.back().getNumOperands() == 0)
    return emitOpError() << "must end by yielding one tensor or more";
  for (Type type : llvm::concat<Type>(TypeRange(body.getArguments()),
                                      TypeRange(body.back().getOperands()))) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor)
      return emitOpError() << "takes or yields " << type << ", wanted a tensor";
    if (failed(verifyTensor(*this, tensor.getShape(), tensor.getElementType())))
      return failure();
  }
  return success();
}

static LogicalResult verifySteps(Operation *scope, Block &body) {
  for (Operation &op : body)
    if (op.getDialect() != scope->getDialect())
      return op.emitOpError() << "is in an " << scope->getName()
                              << ", which holds only exec ops";
  return success();
}

LogicalResult RoutineOp::verify() {
  for (Type type : getBody()->getArgumentTypes()) {
    if (!isa<BufferType>(type))
      return emitOpError() << "takes " << type << ", wanted a buffer";
    if (failed(verifySize(*this, type)))
      return failure();
  }
  return verifySteps(*this, *getBody());
}

LogicalResult StageOp::verify() {
  if (unsigned count = getBody()->getNumArguments())
    return emitOpError() << "has " << count << " arguments, wanted 0";
  return verifySteps(*this, *getBody());
}

LogicalResult CallOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto callee =
      symbols.lookupNearestSymbolFrom<RoutineOp>(*this, getCalleeAttr());
  if (!callee)
    return emitOpError() << "calls " << getCalleeAttr()
                         << ", which is not a routine";
  if (!callee->isBeforeInBlock((*this)->getParentOp()))
    return emitOpError() << "calls " << getCalleeAttr()
                         << ", which must come before its caller";
  Block &body = *callee.getBody();
  if (getBuffers().size() != body.getNumArguments())
    return emitOpError() << "passes " << getBuffers().size() << " buffers, but "
                         << getCalleeAttr() << " takes "
                         << body.getNumArguments();
  for (auto [index, given, taken] :
       llvm::enumerate(getBuffers(), body.getArgumentTypes()))
    if (given.getType() != taken)
      return emitOpError() << "passes " << given.getType() << " as argument "
                           << index << ", but " << getCalleeAttr() << " takes "
                           << taken;
  for (std::optional<int64_t> setting : {getMicrobatch(), getSite()})
    if (setting > INT32_MAX)
      return emitOpError() << "has a setting of " << *setting
                           << ", wanted at most " << INT32_MAX;
  if (int64_t count = getMesh(*this).getMb(); getMicrobatch() >= count)
    return emitOpError() << "names micro-batch " << *getMicrobatch()
                         << ", wanted 0 to " << count - 1;
  return verifyAligned(*this, "frame offset", getFrame());
}

static bool isAllocated(Operation *op) {
  if (auto alloc = dyn_cast<AllocOp>(op))
    return alloc.getOffset().has_value();
  if (auto call = dyn_cast<CallOp>(op))
    return call.getFrame().has_value();
  if (auto routine = dyn_cast<RoutineOp>(op))
    return routine.getFrameBytes().has_value();
  auto stage = dyn_cast<StageOp>(op);
  return !stage || stage.getArenaBytes();
}

LogicalResult verifyAllocated(ProgramOp program) {
  WalkResult walk = program.walk<WalkOrder::PreOrder>([](Operation *op) {
    if (isAllocated(op))
      return WalkResult::advance();
    return WalkResult(op->emitOpError()
                      << "is not allocated; run --exec-allocate first");
  });
  return failure(walk.wasInterrupted());
}

FailureOr<SmallVector<ProgramOp>> getPrograms(ModuleOp module, Offsets wanted) {
  SmallVector<ProgramOp> programs(module.getOps<ProgramOp>());
  if (programs.empty())
    return emitError(module.getLoc())
           << "found no exec.program; run the passes up to --oslo-schedule "
              "first";
  for (ProgramOp program : programs) {
    if (wanted == Offsets::Set && failed(verifyAllocated(program)))
      return failure();
    if (wanted == Offsets::Unset &&
        llvm::any_of(program.getOps<StageOp>(), isAllocated))
      return emitError(program.getLoc())
             << "the program is allocated already; run this pass before "
                "--exec-allocate";
  }
  return programs;
}

} // namespace oslo::exec

//===- Sharing.cpp - Programs that take turns in one arena ----------------===//
//
// A forward-only program declares the step's state as persistent buffers of its
// own. The other proofs then show that it leaves those alone.
//
//===----------------------------------------------------------------------===//

#include "passes/check/Check.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace oslo;

/// Whether it is on the host, its offset and its size.
static std::tuple<bool, int64_t, int64_t> getPlace(Value buffer) {
  auto [root, offset] = exec::getOrigin(buffer);
  return {exec::isOnHost(buffer),
          root.getDefiningOp<exec::AllocOp>().getOffset().value_or(0) + offset,
          exec::getBufferBytes(buffer)};
}

static EntryPoint getEntry(Operation *op) {
  return op->getParentOfType<exec::ProgramOp>().getEntry();
}

static bool holdsInput(Value buffer) {
  return llvm::any_of(buffer.getUsers(), llvm::IsaPred<exec::InputOp>);
}

bool oslo::isBorrowed(exec::AllocOp alloc) {
  return alloc.getPersistent() && getEntry(alloc) != EntryPoint::Train &&
         !holdsInput(alloc);
}

bool oslo::isLent(exec::AllocOp alloc) {
  if (getEntry(alloc) != EntryPoint::Train)
    return false;
  int64_t index = alloc->getParentOfType<exec::StageOp>().getIndex();
  auto keepsIt = [&](exec::AllocOp other) {
    return other.getPersistent() && getPlace(other) == getPlace(alloc) &&
           isBorrowed(other);
  };
  for (auto program :
       alloc->getParentOfType<ModuleOp>().getOps<exec::ProgramOp>())
    for (auto stage : program.getOps<exec::StageOp>())
      if (program.getEntry() != EntryPoint::Train &&
          stage.getIndex() == index &&
          llvm::none_of(stage.getOps<exec::AllocOp>(), keepsIt))
        return true;
  return false;
}

template <typename Op> static bool bindAlike(Op a, Op b) {
  return a.getProperties() == b.getProperties() &&
         llvm::equal(a.getOperands(), b.getOperands(), [](Value x, Value y) {
           return getPlace(x) == getPlace(y);
         });
}

static LogicalResult compareStages(exec::StageOp first, exec::StageOp other) {
  auto wanted = llvm::to_vector(first.getOps<exec::ParameterOp>());
  auto found = llvm::to_vector(other.getOps<exec::ParameterOp>());
  if (found.size() != wanted.size())
    return other.emitOpError()
           << "binds " << found.size() << " parameters, wanted the "
           << wanted.size() << " of the first program";
  if (!llvm::equal(first.getOps<exec::TableOp>(), other.getOps<exec::TableOp>(),
                   bindAlike<exec::TableOp>))
    return other.emitOpError(
        "binds other tables than the first program, whose arena it shares");
  for (auto [a, b] : llvm::zip_equal(wanted, found)) {
    if (bindAlike(a, b) && llvm::all_of(b.getOperands(), [](Value buffer) {
          return !holdsInput(exec::getOrigin(buffer).root);
        }))
      continue;
    InFlightDiagnostic error = b.emitOpError();
    error << "binds " << b.getNameAttr()
          << " otherwise than the first program, whose arena it shares";
    error.attachNote(a.getLoc()) << "that binds this in its place";
    return error;
  }
  return success();
}

LogicalResult oslo::checkSharing(ModuleOp module) {
  auto programs = llvm::to_vector(module.getOps<exec::ProgramOp>());
  // Programs that all train have nothing to do with each other.
  if (llvm::all_of(programs, [](exec::ProgramOp program) {
        return program.getEntry() == EntryPoint::Train;
      }))
    return success();
  exec::ProgramOp first = programs.front();
  for (auto [earlier, program] :
       llvm::zip(programs, llvm::drop_begin(programs))) {
    if (program.getEntry() <= earlier.getEntry() ||
        program.getMesh() != first.getMesh() ||
        program.getTarget() != first.getTarget())
      return program.emitOpError("does not go with the programs before it, "
                                 "wanted one mesh and target, "
                                 "and the order train, evaluate, predict");
    for (auto [a, b] : llvm::zip_equal(first.getOps<exec::StageOp>(),
                                       program.getOps<exec::StageOp>()))
      if (failed(compareStages(a, b)))
        return failure();
  }
  return success();
}

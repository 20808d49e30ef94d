//===- JoinKernels.cpp - Fusion across the ends of calls ------------------===//
//
// Segments are cut between a residual sum and the next norm, where one tensor
// crosses. Once two calls run one after the other, the launches at the tail of
// the first and at the head of the second move into a joint between them. The
// same buffers are kept, sent and swapped as before.
//
//===----------------------------------------------------------------------===//

#include "dialects/exec/Programs.h"
#include "passes/Passes.h"
#include "passes/memory/Allocate.h"
#include "passes/schedule/Joint.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace oslo {
#define GEN_PASS_DEF_JOINKERNELSPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

/// A joint's buffers live through the calls beside it, which may add this part
/// to a stage's largest frame.
constexpr int64_t kSpareFraction = 32;

namespace {
/// What joints take from one call.
struct Peeling {
  SmallVector<exec::LaunchOp> head, tail;
  /// The joint that runs just before the call, and whose tail it holds.
  const Joint *joint = nullptr;
  exec::CallOp previous;
  /// The caller's allocs for those of the routine that joints share with it.
  DenseMap<Value, Value> lifted;
};

/// A routine without its head or tail. Null if nothing is left.
struct Core {
  exec::RoutineOp op;
  /// Arguments and allocs of the whole routine.
  SmallVector<Value> arguments;
};

class Joiner {
public:
  explicit Joiner(ProgramBuilder &program)
      : program(program), joints(program) {}

  /// Changes nothing if the frame of `caller` would exceed `budget`.
  void join(exec::RoutineOp caller, int64_t budget);

private:
  exec::RoutineOp getCallee(exec::CallOp call) {
    return program.lookup<exec::RoutineOp>(call.getCallee());
  }
  bool canPass(const CallEnd &tail, exec::CallOp call);
  void findJoint(exec::CallOp call, ArrayRef<exec::CallOp> earlier);
  void findJoints(Block &body);
  const Core &getCore(exec::RoutineOp routine, const Peeling &peeling);
  Value getOuter(exec::CallOp call, Value buffer);
  void callInstead(exec::CallOp call, exec::RoutineOp callee,
                   ValueRange buffers);
  void rewrite();

  ProgramBuilder &program;
  JointBuilder joints;
  std::map<std::tuple<Operation *, size_t, size_t>, Core> cores;
  llvm::MapVector<Operation *, Peeling> peelings;
};
} // namespace

static bool isWork(Operation &op) {
  return !isa<exec::AllocOp, exec::ViewOp>(op);
}

/// The launches that `ops` start with, short of `taken`.
template <typename Range>
static SmallVector<exec::LaunchOp>
takeLaunches(Range &&ops, ArrayRef<exec::LaunchOp> taken) {
  SmallVector<exec::LaunchOp> launches;
  for (Operation &op : llvm::make_filter_range(ops, isWork)) {
    auto launch = dyn_cast<exec::LaunchOp>(op);
    if (!launch || llvm::is_contained(taken, launch))
      break;
    launches.push_back(launch);
  }
  return launches;
}

static bool mayWrite(Operation *op, Value buffer) {
  if (auto view = dyn_cast<exec::ViewOp>(op))
    return llvm::any_of(view->getUsers(),
                        [&](Operation *user) { return mayWrite(user, view); });
  auto withEffects = dyn_cast<MemoryEffectOpInterface>(op);
  return !withEffects ||
         withEffects.getEffectOnValue<MemoryEffects::Write>(buffer);
}

/// Whether `tail` may run after `call` rather than before it.
bool Joiner::canPass(const CallEnd &tail, exec::CallOp call) {
  auto conflicts = [&](Value outer, bool isWritten) {
    for (BlockArgument other : getCallee(call).getBody()->getArguments())
      if (overlap(outer, call.getOperand(other.getArgNumber())) &&
          (isWritten || llvm::any_of(other.getUsers(), [&](Operation *user) {
             return mayWrite(user, other);
           })))
        return true;
    return false;
  };
  for (exec::LaunchOp launch : tail.launches)
    for (Value buffer : launch.getOperands())
      if (auto formal = dyn_cast<BlockArgument>(buffer);
          formal && conflicts(tail.call->getOperand(formal.getArgNumber()),
                              mayWrite(launch, buffer)))
        return false;
  return true;
}

/// `earlier` are the calls that lead up to `call` with no other work between.
/// One of them may be passed, as weight gradients follow input gradients.
void Joiner::findJoint(exec::CallOp call, ArrayRef<exec::CallOp> earlier) {
  CallEnd head{call, takeLaunches(*getCallee(call).getBody(), {})};
  for (exec::CallOp previous : llvm::reverse(earlier.take_back(2))) {
    const Peeling &taken = peelings[previous];
    CallEnd tail{previous,
                 takeLaunches(llvm::reverse(*getCallee(previous).getBody()),
                              taken.head)};
    std::reverse(tail.launches.begin(), tail.launches.end());
    if (!taken.tail.empty() ||
        (previous != earlier.back() && !canPass(tail, earlier.back())))
      continue;
    if (const Joint *joint = joints.get(tail, head)) {
      peelings[previous].tail = tail.launches;
      Peeling &own = peelings[call];
      own.head = head.launches;
      own.joint = joint;
      own.previous = previous;
      return;
    }
  }
}

void Joiner::findJoints(Block &body) {
  SmallVector<exec::CallOp> earlier;
  for (Operation &op : llvm::make_filter_range(body, isWork)) {
    if (auto call = dyn_cast<exec::CallOp>(op)) {
      findJoint(call, earlier);
      earlier.push_back(call);
    } else {
      earlier.clear();
    }
  }
}

const Core &Joiner::getCore(exec::RoutineOp routine, const Peeling &peeling) {
  auto [entry, isNew] =
      cores.try_emplace({routine, peeling.head.size(), peeling.tail.size()});
  Core &core = entry->second;
  auto isPeeled = [&](Operation *op) {
    auto launch = dyn_cast<exec::LaunchOp>(op);
    return llvm::is_contained(peeling.head, launch) ||
           llvm::is_contained(peeling.tail, launch);
  };
  if (!isNew || llvm::none_of(*routine.getBody(), [&](Operation &op) {
        return isWork(op) && !isPeeled(&op);
      }))
    return core;

  core.op = program.addRoutine(routine.getSymName() + "_core");
  ExecBuilder b(core.op);
  IRMapping copies;
  for (Operation &op : *routine.getBody()) {
    if (isPeeled(&op) || llvm::any_of(op.getUsers(), isPeeled))
      continue;
    for (Value buffer : op.getOperands()) {
      if (copies.contains(buffer))
        continue;
      core.arguments.push_back(buffer);
      copies.map(buffer, core.op.getBody()->addArgument(buffer.getType(),
                                                        buffer.getLoc()));
    }
    b.clone(op, copies);
  }
  return core;
}

/// What the caller has for an argument or an alloc of `call`'s routine.
Value Joiner::getOuter(exec::CallOp call, Value buffer) {
  if (auto formal = dyn_cast<BlockArgument>(buffer))
    return call.getOperand(formal.getArgNumber());
  Value &lifted = peelings[call].lifted[buffer];
  if (!lifted)
    lifted = OpBuilder(call).clone(*buffer.getDefiningOp())->getResult(0);
  return lifted;
}

void Joiner::callInstead(exec::CallOp call, exec::RoutineOp callee,
                         ValueRange buffers) {
  auto copy = cast<exec::CallOp>(OpBuilder(call).clone(*call));
  copy.setCallee(callee.getSymName());
  copy->setOperands(buffers);
}

void Joiner::rewrite() {
  peelings.remove_if([](const auto &entry) {
    return entry.second.head.empty() && entry.second.tail.empty();
  });
  for (auto &[op, peeling] : peelings) {
    auto call = cast<exec::CallOp>(op);
    SmallVector<Value> buffers;
    if (peeling.joint) {
      for (auto [isOfHead, buffer] : peeling.joint->arguments)
        buffers.push_back(getOuter(isOfHead ? call : peeling.previous, buffer));
      callInstead(call, peeling.joint->op, buffers);
    }
    const Core &core = getCore(getCallee(call), peeling);
    buffers.clear();
    for (Value buffer : core.arguments)
      buffers.push_back(getOuter(call, buffer));
    if (core.op)
      callInstead(call, core.op, buffers);
  }
  for (Operation *call : peelings.keys())
    call->erase();
}

void Joiner::join(exec::RoutineOp caller, int64_t budget) {
  Operation *last = &caller->getBlock()->back();
  peelings.clear();
  findJoints(*caller.getBody());
  OwningOpRef<exec::RoutineOp> original = caller.clone();
  rewrite();

  // New kernels and routines must come before their caller.
  while (Operation *added = last->getNextNode()) {
    added->moveBefore(caller);
    if (auto routine = dyn_cast<exec::RoutineOp>(added))
      allocateRoutine(routine);
  }
  if (!peelings.empty() && allocateRoutine(caller) > budget) {
    caller.getRegion().takeBody(original->getRegion());
    caller.setFrameBytes(original->getFrameBytes());
  }
}

/// For each routine that a stage calls and that makes calls, the largest frame
/// that it may have. The passes of a micro-batch take turns in the same memory.
static DenseMap<Operation *, int64_t> findBudgets(ProgramBuilder &program) {
  DenseMap<Operation *, int64_t> budgets;
  for (auto stage : program.getProgram().getOps<exec::StageOp>()) {
    SetVector<Operation *> callers;
    int64_t largest = 0;
    for (auto call : stage.getOps<exec::CallOp>()) {
      auto routine = program.lookup<exec::RoutineOp>(call.getCallee());
      if (!routine.getOps<exec::CallOp>().empty() && callers.insert(routine))
        largest = std::max(largest, *routine.getFrameBytes());
    }
    for (Operation *caller : callers) {
      int64_t &budget = budgets.try_emplace(caller, INT64_MAX).first->second;
      budget = std::min(budget, largest + largest / kSpareFraction);
    }
  }
  return budgets;
}

/// A kernel or a routine comes before the routines that use it.
static void eraseUnused(exec::ProgramOp program) {
  DenseSet<StringAttr> used;
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*program.getBody()))) {
    if (isa<exec::RoutineOp>(op) &&
        !used.contains(SymbolTable::getSymbolName(&op))) {
      op.erase();
    } else if (!isa<exec::KernelOp>(op)) {
      // `SymbolTable::getSymbolUses` would build a dictionary for each op.
      for (Operation &inner : op.getRegion(0).front()) {
        if (auto call = dyn_cast<exec::CallOp>(inner))
          used.insert(call.getCalleeAttr().getAttr());
        else if (auto launch = dyn_cast<exec::LaunchOp>(inner))
          used.insert(launch.getKernelAttr().getAttr());
        else if (auto matmul = dyn_cast<exec::MatmulOp>(inner);
                 matmul && matmul.getFallbackAttr())
          used.insert(matmul.getFallbackAttr().getAttr());
      }
    }
  }
  for (auto kernel :
       llvm::make_early_inc_range(program.getOps<exec::KernelOp>()))
    if (!used.contains(kernel.getSymNameAttr()))
      kernel.erase();
}

static void joinKernels(exec::ProgramOp op) {
  for (auto routine : op.getOps<exec::RoutineOp>())
    allocateRoutine(routine);
  ProgramBuilder program(op);
  Joiner joiner(program);
  DenseMap<Operation *, int64_t> budgets = findBudgets(program);
  for (exec::RoutineOp routine : llvm::to_vector(op.getOps<exec::RoutineOp>()))
    if (budgets.contains(routine))
      joiner.join(routine, budgets.at(routine));
  eraseUnused(op);
}

namespace {
struct JoinKernelsPass : oslo::impl::JoinKernelsPassBase<JoinKernelsPass> {
  void runOnOperation() override {
    auto programs = exec::getPrograms(getOperation(), exec::Offsets::Unset);
    if (failed(programs))
      return signalPassFailure();
    for (exec::ProgramOp program : *programs)
      joinKernels(program);
  }
};
} // namespace

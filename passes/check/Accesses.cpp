//===- Accesses.cpp - Reads follow writes, and nothing races --------------===//
//
// A routine is summed up by the bytes of its arguments that it reads and
// writes, so a call is checked like any other op. Writing a buffer counts as
// writing its alignment padding, which a copy of several buffers at once also
// reads. Every event is awaited in the routine or stage that gave it, so no
// work outlasts a call, or reaches into the next step.
//
//===----------------------------------------------------------------------===//

#include "passes/check/Check.h"

#include "passes/check/Effects.h"

#include "llvm/ADT/AddressRanges.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace oslo;
using llvm::AddressRange;
using llvm::AddressRanges;

namespace {

/// An op's use of some bytes of one operand.
struct Access {
  OpOperand *operand;
  /// The alloc or argument that `bytes` count from.
  Value root;
  AddressRange bytes;
  bool writes;
  /// Of a read whose value earlier ops must supply: the op that reads it, which
  /// for a call is inside the callee.
  Operation *reader;

  bool conflictsWith(const Access &other) const {
    return (writes || other.writes) && root == other.root &&
           bytes.intersects(other.bytes);
  }
};

/// What the ops so far did to an alloc or argument.
struct History {
  AddressRanges read, written;
  /// Of an argument: what the caller must have written, and who reads it.
  SmallVector<std::pair<AddressRange, Operation *>, 1> needs;
  /// `written` and `needs` together.
  AddressRanges defined;
};

/// The history of each argument at the end of a routine.
using Summary = SmallVector<History, 0>;
using Summaries = DenseMap<StringAttr, Summary>;

class AccessChecker {
public:
  AccessChecker(const SymbolTable &symbols, const Summaries &summaries)
      : symbols(symbols), summaries(summaries) {}

  FailureOr<Summary> check(Block &body);

private:
  SmallVector<Access> getAccesses(Operation *op) const;
  bool mayWorkInPlace(const Access &a, const Access &b) const;
  LogicalResult checkAliasing(ArrayRef<Access> accesses) const;
  LogicalResult checkRaces(const Access &access) const;
  LogicalResult record(const Access &access);

  const SymbolTable &symbols;
  const Summaries &summaries;
  DenseMap<Value, History> histories;
  /// By event.
  llvm::MapVector<Value, SmallVector<Access, 2>> inFlight;
};

} // namespace

static SmallVector<AddressRange> subtract(AddressRange range,
                                          const AddressRanges &others) {
  SmallVector<AddressRange> rest;
  uint64_t from = range.start();
  const auto *other = llvm::partition_point(
      others, [&](AddressRange other) { return other.end() <= from; });
  for (; other != others.end() && other->start() < range.end(); ++other) {
    if (from < other->start())
      rest.emplace_back(from, other->start());
    from = other->end();
  }
  if (from < range.end())
    rest.emplace_back(from, range.end());
  return rest;
}

/// Reads come first, since an op does not supply its own inputs.
SmallVector<Access> AccessChecker::getAccesses(Operation *op) const {
  SmallVector<Access> reads, writes;
  auto add = [&](OpOperand &operand, AddressRange bytes, bool isWrite,
                 Operation *reader = nullptr) {
    auto [root, offset] = exec::getOrigin(operand.get());
    (isWrite ? writes : reads)
        .push_back({&operand,
                    root,
                    {offset + bytes.start(), offset + bytes.end()},
                    isWrite,
                    reader});
  };
  auto whole = [](OpOperand &operand) {
    return AddressRange(0,
                        exec::alignBytes(exec::getBufferBytes(operand.get())));
  };

  if (auto call = dyn_cast<exec::CallOp>(op)) {
    for (auto [operand, history] :
         llvm::zip_equal(op->getOpOperands(),
                         summaries.at(call.getCalleeAttr().getAttr()))) {
      for (auto [bytes, reader] : history.needs)
        add(operand, bytes, /*isWrite=*/false, reader);
      for (AddressRange bytes : history.read)
        add(operand, bytes, /*isWrite=*/false);
      for (AddressRange bytes : history.written)
        add(operand, bytes, /*isWrite=*/true);
    }
  }
  Effects effects = getEffects(op);
  for (OpOperand *operand : effects.reads)
    add(*operand, whole(*operand), /*isWrite=*/false, op);
  for (OpOperand *operand : effects.writes)
    add(*operand, whole(*operand), /*isWrite=*/true);
  llvm::append_range(reads, writes);
  return reads;
}

bool AccessChecker::mayWorkInPlace(const Access &a, const Access &b) const {
  if (a.bytes != b.bytes || a.writes == b.writes)
    return false;
  Operation *op = a.operand->getOwner();
  if (auto launch = dyn_cast<exec::LaunchOp>(op))
    return symbols.lookup<exec::KernelOp>(launch.getKernelAttr().getAttr())
        .getInPlace();
  auto collective = dyn_cast<exec::CollectiveOp>(op);
  return collective && collective.getKind() == Collective::AllReduce;
}

LogicalResult AccessChecker::checkAliasing(ArrayRef<Access> accesses) const {
  llvm::SmallMapVector<Value, SmallVector<const Access *, 2>, 8> byRoot;
  for (const Access &access : accesses)
    byRoot[access.root].push_back(&access);
  for (auto &group : byRoot.values()) {
    llvm::sort(group, [](const Access *a, const Access *b) {
      return std::pair(a->bytes.start(), a) < std::pair(b->bytes.start(), b);
    });
    for (auto [index, a] : llvm::enumerate(group)) {
      for (const Access *b : llvm::drop_begin(group, index + 1)) {
        if (b->bytes.start() >= a->bytes.end())
          break;
        if (a->operand == b->operand || !a->conflictsWith(*b) ||
            mayWorkInPlace(*a, *b))
          continue;
        auto [written, other] = b->writes ? std::pair(b, a) : std::pair(a, b);
        return a->operand->getOwner()->emitOpError()
               << "writes operand " << written->operand->getOperandNumber()
               << ", which overlaps operand "
               << other->operand->getOperandNumber();
      }
    }
  }
  return success();
}

LogicalResult AccessChecker::checkRaces(const Access &access) const {
  Operation *op = access.operand->getOwner();
  for (const auto &[event, accesses] : inFlight) {
    // A rank's collectives run one at a time, and so do its transfers.
    if (isa<exec::CollectiveOp, exec::TransferOp>(op) &&
        event.getDefiningOp()->getName() == op->getName())
      continue;
    StringRef work = event.getDefiningOp()->getName().stripDialect();
    for (const Access &other : accesses) {
      if (!access.conflictsWith(other))
        continue;
      InFlightDiagnostic error = op->emitOpError();
      error << (access.writes ? "writes" : "reads") << " operand "
            << access.operand->getOperandNumber() << " while a " << work << " "
            << (other.writes ? "writes" : "reads") << " it";
      error.attachNote(event.getLoc()) << "the " << work << " starts here";
      error.attachNote(event.user_begin()->getLoc()) << "and ends here";
      return error;
    }
  }
  return success();
}

static LogicalResult refuseRead(const Access &access, AddressRange bytes) {
  Operation *op = access.operand->getOwner();
  uint64_t size = exec::getBufferBytes(access.root);
  InFlightDiagnostic error = op->emitOpError();
  error << "reads bytes " << bytes.start() << " to "
        << std::min(bytes.end(), size) << " of a buffer, through operand "
        << access.operand->getOperandNumber() << ", before they are written";
  error.attachNote(access.root.getLoc()) << "the buffer";
  if (access.reader != op)
    error.attachNote(access.reader->getLoc()) << "the read";
  return error;
}

LogicalResult AccessChecker::record(const Access &access) {
  if (exec::isPersistent(access.root)) {
    if (!access.writes ||
        !isBorrowed(access.root.getDefiningOp<exec::AllocOp>()))
      return success();
    InFlightDiagnostic error = access.operand->getOwner()->emitOpError();
    error << "writes operand " << access.operand->getOperandNumber()
          << ", which a forward-only program must leave as it is";
    error.attachNote(access.root.getLoc()) << "the buffer";
    return error;
  }
  History &history = histories[access.root];
  (access.writes ? history.written : history.read).insert(access.bytes);
  if (access.reader) {
    for (AddressRange bytes : subtract(access.bytes, history.defined)) {
      if (!isa<BlockArgument>(access.root))
        return refuseRead(access, bytes);
      history.needs.emplace_back(bytes, access.reader);
    }
  }
  if (access.writes || access.reader)
    history.defined.insert(access.bytes);
  return success();
}

FailureOr<Summary> AccessChecker::check(Block &body) {
  for (Operation &op : body) {
    if (auto await = dyn_cast<exec::AwaitOp>(op))
      inFlight.erase(await.getEvent());
    SmallVector<Access> accesses = getAccesses(&op);
    if (failed(checkAliasing(accesses)))
      return failure();
    for (const Access &access : accesses)
      if (failed(checkRaces(access)) || failed(record(access)))
        return failure();
    if (op.getNumResults() && isa<exec::EventType>(op.getResult(0).getType()))
      inFlight[op.getResult(0)] = std::move(accesses);
  }
  Summary summary;
  for (Value argument : body.getArguments())
    summary.push_back(std::move(histories[argument]));
  return summary;
}

LogicalResult oslo::checkAccesses(exec::ProgramOp program) {
  SymbolTable symbols(program);
  Summaries summaries;
  for (auto routine : program.getOps<exec::RoutineOp>()) {
    FailureOr<Summary> summary =
        AccessChecker(symbols, summaries).check(*routine.getBody());
    if (failed(summary))
      return failure();
    summaries[routine.getSymNameAttr()] = std::move(*summary);
  }
  for (auto stage : program.getOps<exec::StageOp>())
    if (failed(AccessChecker(symbols, summaries).check(*stage.getBody())))
      return failure();
  return success();
}

//===- Kernel.cpp - The order of work in a kernel -------------------------===//

#include "passes/codegen/kernel/Kernel.h"

#include "dialects/oslo/FilledRows.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

Sections codegen::getUpdateSections(ScatterOp op) {
  int64_t rank = getTensorType(op.getPositions()).getRank() - op.getBatch();
  return Sections::around(op.getUpdates(), op.getDim(), op.getDim() + rank);
}

Sections codegen::getTableSections(ScatterOp op) {
  return Sections::around(op->getResult(0), op.getDim());
}

static FailureOr<IntegerType> getIndexType(Operation *kernel, Block &body) {
  // Half of the range is left for the threads and lanes past a tensor's end.
  constexpr int64_t kMaxNarrow = int64_t{1} << 30;
  SmallVector<Type> types(body.getArgumentTypes());
  for (Operation &op : body)
    llvm::append_range(types, op.getResultTypes());
  int64_t largest = 0;
  for (Type type : types) {
    if (!isa<RankedTensorType>(type) || !hasValidShape(type))
      return kernel->emitOpError()
             << "holds " << type << ", wanted a statically shaped tensor";
    largest = std::max(largest, cast<ShapedType>(type).getNumElements());
  }
  return IntegerType::get(kernel->getContext(), largest > kMaxNarrow ? 64 : 32);
}

/// Puts each piece of work in the first phase that has what it needs.
static void assignPhases(Part &part) {
  DenseMap<Value, unsigned> firstPhase;
  auto getPhase = [&](Value value) -> Phase & {
    unsigned number = firstPhase.lookup(value);
    if (number >= part.phases.size())
      part.phases.resize(number + 1);
    return part.phases[number];
  };
  for (Operation &op : part.getBody().without_terminator()) {
    unsigned phase = 0;
    for (Value operand : op.getOperands())
      phase = std::max(phase, firstPhase.lookup(operand));
    for (Value result : op.getResults()) {
      firstPhase[result] = phase + isRowReduction(result);
      if (isRowReduction(result))
        getPhase(op.getOperand(0)).rowReductions.push_back(cast<ReduceOp>(op));
    }
  }

  for (unsigned buffer : llvm::seq<unsigned>(part.getBody().getNumArguments(),
                                             part.buffers.size())) {
    Value tensor = part.buffers[buffer];
    if (isColumnReduction(tensor))
      getPhase(tensor).columnReductions.push_back({tensor, buffer});
    else if (getNumElements(tensor) == part.space.size)
      getPhase(tensor).stores.push_back({tensor, buffer});
    else
      part.rowStores.push_back({tensor, buffer});
  }
}

/// Makes the rows of the space those of the experts, if only some are filled.
static void skipEmptyRows(Part &part) {
  // In a shorter row, the test would cost more than it saves.
  constexpr int64_t kMinColumns = 8;
  std::optional<FilledRows> rows = findFilledRows(part.getBody());
  Space &space = part.space;
  if (!rows || space.reducesColumns)
    return;
  int64_t columns = space.size / getNumElements(rows->marks);
  if (space.reducesRows ? space.columns != columns : columns < kMinColumns)
    return;
  space.columns = columns;
  part.marks = rows->marks;
}

static FailureOr<Part> analyzePart(Operation *op) {
  Part part;
  part.op = op;
  Block &body = part.getBody();
  FailureOr<IntegerType> indexType = getIndexType(op, body);
  if (failed(indexType))
    return failure();
  part.indexType = *indexType;

  SmallVector<Value> results =
      llvm::map_to_vector(body.back().getOperands(), skipReshapes);
  if (results.empty())
    return op->emitOpError("has no results, wanted at least one");
  llvm::append_range(part.buffers, body.getArguments());
  part.buffers.append(results);

  if (auto scatter = results.front().getDefiningOp<ScatterOp>()) {
    if (results.size() > 1 ||
        !isa_and_present<BlockArgument>(scatter.getInto()))
      return scatter.emitOpError("must be the one result of its kernel, and "
                                 "add into an argument; run --oslo-fuse");
    part.scatter = scatter;
    return part;
  }

  for (ReduceOp reduction : body.getOps<ReduceOp>())
    results.push_back(reduction);
  std::optional<Space> space = findSpace(results);
  if (!space)
    return op->emitOpError("has results or reductions that share no rows and "
                           "columns; leave the grouping to --oslo-fuse");
  part.space = *space;
  skipEmptyRows(part);
  assignPhases(part);
  return part;
}

SmallVector<Value> Part::select(ValueRange pointers) const {
  return llvm::map_to_vector(
      positions, [&](unsigned position) { return pointers[position]; });
}

/// Of the buffers of `op`, a fusion in the body of a kernel.
static FailureOr<SmallVector<unsigned>> findPositions(Operation *op) {
  Block &body = *op->getBlock();
  auto isStored = [&](Value result) {
    return result.hasOneUse() && *result.user_begin() == &body.back();
  };
  if (!isa<FusionOp>(op) || !llvm::all_of(op->getResults(), isStored) ||
      !llvm::all_of(op->getOperands(), llvm::IsaPred<BlockArgument>) ||
      llvm::any_of(body.back().getOperands(), llvm::IsaPred<BlockArgument>))
    return op->emitOpError(
        "is in a kernel of parts, wanted only fusions that take the kernel's "
        "arguments and give its results");
  SmallVector<unsigned> positions;
  for (Value operand : op->getOperands())
    positions.push_back(cast<BlockArgument>(operand).getArgNumber());
  for (Value result : op->getResults())
    positions.push_back(body.getNumArguments() +
                        result.use_begin()->getOperandNumber());
  return positions;
}

FailureOr<Kernel> Kernel::analyze(Operation *op, StringRef name, bool inPlace) {
  Block &body = op->getRegion(0).front();
  Kernel kernel{op,
                name.str(),
                inPlace,
                body.getNumArguments() + body.back().getNumOperands(),
                {}};
  auto addPart = [&](Operation *holder, SmallVector<unsigned> positions) {
    FailureOr<Part> part = analyzePart(holder);
    if (succeeded(part))
      kernel.parts.emplace_back(std::move(*part)).positions =
          std::move(positions);
    return LogicalResult(part);
  };
  if (!isa<FusionOp>(body.front())) {
    if (failed(addPart(op, llvm::to_vector(llvm::seq(kernel.numBuffers)))))
      return failure();
    return kernel;
  }
  for (Operation &inner : body.without_terminator()) {
    FailureOr<SmallVector<unsigned>> positions = findPositions(&inner);
    if (failed(positions) || failed(addPart(&inner, *positions)))
      return failure();
  }
  return kernel;
}

//===- Kernel.cpp - The order of work in a kernel -------------------------===//

#include "passes/codegen/kernel/Kernel.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

Sections codegen::getUpdateSections(ScatterAddOp op) {
  return Sections::around(op.getUpdates(), op.getDim(),
                          op.getDim() + op.getPositions().getType().getRank());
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
static void assignPhases(Kernel &kernel) {
  DenseMap<Value, unsigned> firstPhase;
  auto getPhase = [&](Value value) -> Phase & {
    unsigned number = firstPhase.lookup(value);
    if (number >= kernel.phases.size())
      kernel.phases.resize(number + 1);
    return kernel.phases[number];
  };
  for (Operation &op : kernel.getBody().without_terminator()) {
    unsigned phase = 0;
    for (Value operand : op.getOperands())
      phase = std::max(phase, firstPhase.lookup(operand));
    for (Value result : op.getResults()) {
      firstPhase[result] = phase + isRowReduction(result);
      if (isRowReduction(result))
        getPhase(op.getOperand(0)).rowReductions.push_back(cast<ReduceOp>(op));
    }
  }

  for (unsigned buffer : llvm::seq<unsigned>(kernel.getBody().getNumArguments(),
                                             kernel.buffers.size())) {
    Value tensor = kernel.buffers[buffer];
    if (isColumnReduction(tensor))
      getPhase(tensor).columnReductions.push_back({tensor, buffer});
    else if (getNumElements(tensor) == kernel.space.size)
      getPhase(tensor).stores.push_back({tensor, buffer});
    else
      kernel.rowStores.push_back({tensor, buffer});
  }
}

FailureOr<Kernel> Kernel::analyze(Operation *op, StringRef name, bool inPlace) {
  Kernel kernel;
  kernel.op = op;
  kernel.name = name;
  kernel.inPlace = inPlace;
  Block &body = kernel.getBody();
  FailureOr<IntegerType> indexType = getIndexType(op, body);
  if (failed(indexType))
    return failure();
  kernel.indexType = *indexType;

  SmallVector<Value> results =
      llvm::map_to_vector(body.back().getOperands(), skipReshapes);
  if (results.empty())
    return op->emitOpError("has no results, wanted at least one");
  llvm::append_range(kernel.buffers, body.getArguments());
  kernel.buffers.append(results);

  if (auto scatter = results.front().getDefiningOp<ScatterAddOp>()) {
    if (results.size() > 1 ||
        !isa_and_present<BlockArgument>(scatter.getInto()))
      return scatter.emitOpError("must be the one result of its kernel, and "
                                 "add into an argument; run --oslo-fuse");
    kernel.scatter = scatter;
    return kernel;
  }

  for (ReduceOp reduction : body.getOps<ReduceOp>())
    results.push_back(reduction);
  std::optional<Space> space = findSpace(results);
  if (!space)
    return op->emitOpError("has results or reductions that share no rows and "
                           "columns; leave the grouping to --oslo-fuse");
  kernel.space = *space;
  assignPhases(kernel);
  return kernel;
}

//===- WorkOps.cpp - Launches, library calls, messages and copies ---------===//

#include "dialects/exec/Verification.h"
#include "dialects/oslo/Sources.h"
#include "dialects/oslo/Windows.h"

using namespace mlir;

namespace oslo::exec {

/// Checks buffers, one for one, against the tensors that they hold.
static LogicalResult verifyBuffers(Operation *op, StringRef role,
                                   ValueRange buffers, TypeRange tensors) {
  if (buffers.size() != tensors.size())
    return op->emitOpError() << "has " << buffers.size() << " " << role
                             << "s, wanted " << tensors.size();
  for (auto [index, buffer, type] : llvm::enumerate(buffers, tensors)) {
    auto tensor = cast<RankedTensorType>(type);
    if (failed(verifyHolds(op, role + " " + Twine(index), buffer,
                           tensor.getShape(), tensor.getElementType())))
      return failure();
  }
  return success();
}

static LogicalResult verifyShape(Operation *op, ArrayRef<int64_t> shape,
                                 size_t rank) {
  if (shape.size() != rank ||
      llvm::any_of(shape, [](int64_t extent) { return extent < 1; }))
    return op->emitOpError() << "has the shape [" << shape << "], wanted "
                             << rank << " positive extents";
  return verifyOnDevice(op);
}

static LogicalResult verifyFloat(Operation *op, Type type) {
  if (!isa<Float32Type, BFloat16Type, Float16Type>(type))
    return op->emitOpError()
           << "works on " << type << ", wanted f32, bf16 or f16";
  return success();
}

static LogicalResult verifyLaunch(Operation *op, SymbolTableCollection &symbols,
                                  FlatSymbolRefAttr name, ValueRange inputs,
                                  ValueRange outputs) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(op, name);
  if (!kernel)
    return op->emitOpError()
           << "launches " << name << ", which is not a kernel";
  Block &body = *kernel.getBody();
  return success(succeeded(verifyOnDevice(op)) &&
                 succeeded(verifyBuffers(op, "input", inputs,
                                         TypeRange(body.getArguments()))) &&
                 succeeded(verifyBuffers(op, "output", outputs,
                                         body.back().getOperandTypes())));
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyLaunch(*this, symbols, getKernelAttr(), getInputs(),
                      getOutputs());
}

LogicalResult MatmulOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!getFallback())
    return success();
  SmallVector<Value> inputs{getC()};
  llvm::append_range(inputs, getOperands().drop_front(3));
  return verifyLaunch(*this, symbols, getFallbackAttr(), inputs, getC());
}

static LogicalResult verifyEpilogue(MatmulOp op) {
  bool hasEpilogue = op.getBias() || op.getAddend();
  if (hasEpilogue != op.getFallback().has_value())
    return op.emitOpError() << "wanted a fallback if and only if it has a bias "
                               "or an addend";
  ArrayRef<int64_t> shape = op.getShape();
  if (hasEpilogue && (shape[0] != 1 || op.getAccumulate()))
    return op.emitOpError() << "has an epilogue, so it wanted a batch of 1 and "
                               "no 'accumulate'";
  auto holds = [&](StringRef what, Value buffer, int64_t rows) {
    return !buffer || succeeded(verifyHolds(op, what, buffer, {rows, shape[2]},
                                            op.getResultType()));
  };
  return success(holds("the bias", op.getBias(), 1) &&
                 holds("the addend", op.getAddend(), shape[1]));
}

static LogicalResult verifyGroups(MatmulOp op) {
  if (!op.getGroups())
    return success();
  if (op.getFallback() || (op.getTransposeA() && op.getTransposeB()))
    return op.emitOpError() << "has groups, so it wanted no epilogue, and at "
                               "most one transposed operand";
  return verifyHolds(op, "the groups", op.getGroups(),
                     {op.getShape()[op.getTransposeA() ? 3 : 1]},
                     IntegerType::get(op.getContext(), 32));
}

LogicalResult MatmulOp::verify() {
  ArrayRef<int64_t> shape = getShape();
  if (failed(verifyShape(*this, shape, 4)) ||
      failed(verifyFloat(*this, getOperandType())) ||
      failed(verifyFloat(*this, getResultType())) ||
      failed(verifyEpilogue(*this)) || failed(verifyGroups(*this)))
    return failure();
  auto [batch, m, n, k] = std::tie(shape[0], shape[1], shape[2], shape[3]);
  int64_t inA = getGroups() ? 1 : batch;
  int64_t inB = getTransposeA() ? inA : batch;
  int64_t inC = getTransposeA() ? batch : inA;
  return success(
      succeeded(
          verifyHolds(*this, "A", getA(), {inA, m, k}, getOperandType())) &&
      succeeded(
          verifyHolds(*this, "B", getB(), {inB, k, n}, getOperandType())) &&
      succeeded(verifyHolds(*this, "C", getC(), {inC, m, n}, getResultType())));
}

LogicalResult ConvolutionOp::verify() {
  ConvolutionShapes shapes{getImage(), getFilter(), getFeatures()};
  auto [lhs, rhs, result] = shapes.order(getKind());
  auto holds = [&](StringRef what, Value buffer, ArrayRef<int64_t> shape,
                   Type element) {
    return succeeded(verifyShape(*this, shape, getStrides().size() + 2)) &&
           succeeded(verifyFloat(*this, element)) &&
           succeeded(verifyHolds(*this, what, buffer, shape, element));
  };
  return success(
      holds("the first operand", getLhs(), lhs, getOperandType()) &&
      holds("the second operand", getRhs(), rhs, getOperandType()) &&
      holds("the result", getDestination(), result, getResultType()) &&
      succeeded(verifyConvolution(*this, shapes)) &&
      succeeded(verifyWindows(*this, getFilter().drop_front(2), getStrides(),
                              getPadding(), getDilations())));
}

static LogicalResult verifyBias(AttentionOp op, ArrayRef<int64_t> scores) {
  if (op.getBiasGrad() && !(op.getBias() && op.getBackward()))
    return op.emitOpError() << "has bias_grad, which needs a bias and backward";
  if (!op.getBias())
    return success();
  auto bias = dyn_cast<RankedTensorType>(*op.getBias());
  auto broadcasts = [](int64_t found, int64_t whole) {
    return found == 1 || found == whole;
  };
  if (!bias || !llvm::equal(bias.getShape(), scores, broadcasts) ||
      bias.getShape().back() != scores.back())
    return op.emitOpError()
           << "has the bias " << *op.getBias() << ", wanted a tensor of ["
           << scores << "], or with 1 for any extent but the last";
  Type element = bias.getElementType();
  if (!element.isF32() && element != op.getType())
    return op.emitOpError()
           << "has a bias of " << element << ", wanted f32 or " << op.getType();
  return success();
}

static LogicalResult verifyRing(AttentionOp op) {
  RingAttr ring = op.getRingAttr();
  if (!ring)
    return success();
  AxisSet axes = ring.getAxes().getValue();
  int64_t ranks = getMesh(op).getSize(axes);
  if ((axes & ~kStageAxes) || ranks < 2 || ring.getRanks() != ranks)
    return op.emitOpError()
           << "has a ring of " << ring.getRanks() << " ranks, wanted the "
           << ranks << " of its axes, which are several of one stage";
  if (ring.getDistance() < 0 || ring.getDistance() >= ranks)
    return op.emitOpError() << "has a hop at distance " << ring.getDistance()
                            << ", wanted 0 to " << ranks - 1;
  return success();
}

LogicalResult AttentionOp::verify() {
  ArrayRef<int64_t> shape = getShape();
  if (failed(verifyShape(*this, shape, 6)) ||
      failed(verifyFloat(*this, getType())))
    return failure();
  float dropout = getDropout().convertToFloat();
  if (!(dropout >= 0 && dropout < 1))
    return emitOpError() << "has dropout " << dropout
                         << ", wanted 0 or more and below 1";

  auto [batch, queries, keys, heads, group, depth] =
      std::tie(shape[0], shape[1], shape[2], shape[3], shape[4], shape[5]);
  if ((getWindow() || getPacked()) && queries != keys)
    return emitOpError()
           << "has " << queries << " queries and " << keys
           << " keys, but a window or documents need as many of each";
  if (failed(verifyRing(*this)))
    return failure();
  int64_t allKeys = keys * (getRing() ? getRing()->getRanks() : 1);
  if (failed(verifyBias(*this, {batch, heads, group, queries, allKeys})))
    return failure();

  Type i32 = IntegerType::get(getContext(), 32);
  auto query =
      RankedTensorType::get({batch, queries, heads, group, depth}, getType());
  auto rows = RankedTensorType::get({batch, queries, heads, group},
                                    Float32Type::get(getContext()));
  Type key = query.clone({batch, keys, heads, depth});
  auto tokens = rows.clone({batch, allKeys}, i32);
  SmallVector<Type> inputs{query,
                           key,
                           key,
                           getMasked() ? tokens : query,
                           getPacked() ? tokens : query,
                           getBias().value_or(query),
                           dropout > 0 ? rows.clone(i32) : query};
  SmallVector<Type> outputs{query, rows};
  if (getBackward()) {
    inputs.append({query, rows, query});
    outputs = {query, key, key, rows};
  }
  if (getBiasGrad()) {
    SmallVector<int64_t> scores(cast<ShapedType>(*getBias()).getShape());
    scores.back() = keys;
    outputs.push_back(rows.clone(scores));
  }
  return success(
      succeeded(verifyBuffers(*this, "input", getInputs(), inputs)) &&
      succeeded(verifyBuffers(*this, "output", getOutputs(), outputs)));
}

static LogicalResult verifyAwaited(Operation *op, Value event) {
  if (event && !event.hasOneUse())
    return op->emitOpError()
           << "has " << event.getNumUses() << " awaits, wanted 1";
  return success();
}

static LogicalResult verifyExchange(CollectiveOp op, int64_t ranks) {
  if (op.getKind() != Collective::AllToAll &&
      op.getKind() != Collective::Permute)
    return success();
  if (op.getAxes().getValue() & axisBit(Axis::Pipeline))
    return op.emitOpError() << "is over pp, where only transfers move tensors";
  if (op.getKind() == Collective::AllToAll && op.getBlocks() % ranks != 0)
    return op.emitOpError()
           << "has " << op.getBlocks() << " blocks, wanted a multiple of its "
           << ranks << " ranks";
  if (op.getSources() && std::ssize(*op.getSources()) != ranks)
    return op.emitOpError()
           << "has " << op.getSources()->size()
           << " sources, wanted one for each of its " << ranks << " ranks";
  return success();
}

static LogicalResult verifyMarks(CollectiveOp op, int64_t ranks) {
  OperandRange marks = op.getMarks();
  if (marks.empty())
    return success();
  if (op.getKind() != Collective::AllToAll || marks.size() != 2 ||
      marks[0].getType() != marks[1].getType())
    return op.emitOpError() << "has marks, so it wanted to be an all-to-all "
                               "with two of one size";
  int64_t bytes = getBufferBytes(marks[0]), width = sizeof(int32_t);
  int64_t elements = op.getBlocks() * op.getCount();
  if (bytes == 0 || bytes % (width * ranks) != 0 ||
      elements % (bytes / width) != 0)
    return op.emitOpError()
           << "has " << bytes
           << " bytes of marks, wanted an i32 for each of some equal slices of "
              "its "
           << elements << " elements, and as many for each of its " << ranks
           << " ranks";
  return success();
}

LogicalResult CollectiveOp::verify() {
  AxisSet axes = getAxes().getValue();
  if (axes & axisBit(Axis::Microbatch))
    return emitOpError() << "is over mb, which has no ranks";
  MeshAttr mesh = getMesh(*this);
  int64_t ranks = mesh.getSize(axes);
  if (std::optional<ArrayRef<int64_t>> stages = getStages()) {
    if (!(axes & axisBit(Axis::Pipeline)))
      return emitOpError() << "names stages, but is not over pp";
    if (stages->empty() ||
        llvm::adjacent_find(*stages, std::greater_equal()) != stages->end())
      return emitOpError() << "has stages [" << *stages
                           << "], wanted one or more in rising order";
    if (failed(verifyStages(*this, *stages)))
      return failure();
    ranks = ranks / mesh.getPp() * std::ssize(*stages);
  }
  auto holds = [&](StringRef what, Value buffer, Collective largeIn) {
    return succeeded(
        verifyHolds(*this, what, buffer,
                    {getBlocks(), getKind() == largeIn ? ranks : 1, getCount()},
                    getType()));
  };
  return success(
      succeeded(verifyOnDevice(*this)) &&
      succeeded(verifyAwaited(*this, getEvent())) &&
      succeeded(verifySources(*this)) &&
      succeeded(verifyExchange(*this, ranks)) &&
      holds("the source", getSource(), Collective::ReduceScatter) &&
      holds("the destination", getDestination(), Collective::AllGather) &&
      succeeded(verifyMarks(*this, ranks)));
}

static LogicalResult verifyMessages(TransferOp op, StringRef role,
                                    ValueRange buffers,
                                    ArrayRef<int64_t> stages) {
  if (buffers.size() != stages.size())
    return op.emitOpError()
           << role << " " << buffers.size() << " buffers, but names "
           << stages.size() << " stages";
  int64_t own = op->getParentOfType<StageOp>().getIndex();
  if (llvm::is_contained(stages, own))
    return op.emitOpError() << "names stage " << own << ", which is its own";
  return verifyStages(op, stages);
}

LogicalResult TransferOp::verify() {
  if (getNumOperands() == 0)
    return emitOpError() << "has 0 messages, wanted 1 or more";
  return success(
      succeeded(verifyOnDevice(*this)) &&
      succeeded(verifyAwaited(*this, getEvent())) &&
      succeeded(verifyMessages(*this, "sends", getSends(), getSendStages())) &&
      succeeded(verifyMessages(*this, "receives", getReceives(),
                               getReceiveStages())));
}

LogicalResult CopyOp::verify() {
  if (isOnHost(getSource()) == isOnHost(getDestination()))
    return emitOpError() << "has both buffers on the "
                         << (isOnHost(getSource()) ? "host" : "device")
                         << ", wanted one on each side";
  if (getBufferBytes(getSource()) != getBufferBytes(getDestination()))
    return emitOpError() << "copies " << getBufferBytes(getSource())
                         << " bytes into a buffer of "
                         << getBufferBytes(getDestination());
  return verifyAwaited(*this, getEvent());
}

} // namespace oslo::exec

//===- ChannelsLast.cpp - Images with their channels last -----------------===//
//
// Tensor cores convolve images whose channels are adjacent. Given any other
// order, cuDNN copies all three tensors of every convolution.
//
// Each convolution is changed to give its channels last, and each op after it
// to take and give them so, if it can. Any other op gets a copy in the order
// that the model wrote.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Names.h"
#include "dialects/oslo/Segment.h"
#include "dialects/oslo/TensorBuilder.h"
#include "dialects/oslo/Windows.h"
#include "passes/Passes.h"
#include "passes/forward/Modes.h"
#include "passes/memory/Transient.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace oslo {
#define GEN_PASS_DEF_CHANNELSLASTPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

using Shape = SmallVector<int64_t>;

namespace {

class Mover {
public:
  void run(ModelOp model);

  /// Whether its own copies, which are slower than cuDNN's, are much fewer.
  bool gains() const { return copiedBytes < sparedBytes / 4; }

private:
  Shape getWrittenShape(Value tensor) const {
    return moved.lookup(tensor).toWritten(
        Shape(getTensorType(tensor).getShape()));
  }

  Value buildCopy(OpOperand &use, Channels wanted) const;
  /// Both let `use` have its tensor with `wanted` last.
  void reorder(OpOperand &use, Channels wanted);
  void reorderFilter(OpOperand &use, Channels wanted);
  void setResult(Operation *op, Channels channels);
  /// Rewrites the `indices` of an op that names its dimensions.
  void renameIndices(Operation *op);
  /// For an op whose operands have the dimensions of its result. Of a mode,
  /// training decides.
  Channels follow(Operation *op);

  // Each is false if the op needs its operands as they were written.
  bool visit(ConvolutionOp op);
  bool visit(ReshapeOp op);
  bool visit(PoolOp op);
  bool visit(GatherOp op);
  bool visit(DropoutOp op);
  bool visit(Operation *op);

  DenseMap<Value, Channels> moved;
  DenseMap<std::tuple<Value, int64_t, int64_t>, Value> copies;
  int64_t copiedBytes = 0, sparedBytes = 0;
};

} // namespace

/// Of the letters of `channels` in `term`, if they are adjacent and in order.
static Channels findChannels(StringRef term, StringRef channels) {
  std::string kept;
  llvm::copy_if(channels, std::back_inserter(kept),
                [&](char letter) { return term.contains(letter); });
  size_t at = term.find(kept);
  if (kept.empty() || at == StringRef::npos || term.ends_with(kept))
    return {};
  return {int64_t(at), int64_t(at + kept.size())};
}

/// Unnamed, it would shift the numbers in the names of other activations.
static void nameAsPartOf(Value added, Operation *source) {
  StringAttr name = getActivationName(source);
  added.getDefiningOp()->setAttr(
      name ? kPartOfAttr : kNameAttr,
      name ? name : StringAttr::get(added.getContext(), "reordered"));
}

Value Mover::buildCopy(OpOperand &use, Channels wanted) const {
  Value tensor = use.get();
  TensorBuilder b(use.getOwner());
  Shape shape = getWrittenShape(tensor);
  std::string term = Indices::ofRank(std::ssize(shape));
  auto getLong = [&](std::string order) {
    std::erase_if(order,
                  [&](char letter) { return shape[term.find(letter)] == 1; });
    return order;
  };
  std::string from = moved.lookup(tensor).toStored(term),
              to = wanted.toStored(term);
  Value copy = getLong(from) == getLong(to)
                   ? b.reshape(tensor, wanted.toStored(shape))
                   : b.map(Indices::join(StringRef(from), to), tensor,
                           [](ScalarBuilder &s) { return s[0]; });
  if (copy != tensor)
    nameAsPartOf(copy, tensor.getDefiningOp());
  return copy;
}

void Mover::reorder(OpOperand &use, Channels wanted) {
  if (moved.lookup(use.get()) == wanted)
    return;
  Value &copy = copies[{use.get(), wanted.begin, wanted.end}];
  if (!copy) {
    copy = buildCopy(use, wanted);
    if (copy != use.get() && copy.getDefiningOp<MapOp>())
      copiedBytes += getByteSize(copy.getType());
  }
  use.set(copy);
}

/// Each use has its own copy, so that their gradients meet in the f32 sum. It
/// is never kept, since ZeRO and pipelines count on weights not being.
void Mover::reorderFilter(OpOperand &use, Channels wanted) {
  if (moved.contains(use.get()))
    return reorder(use, wanted);
  Value copy = buildCopy(use, wanted);
  if (copy != use.get())
    copy.getDefiningOp()->setAttr(kTransientAttr,
                                  UnitAttr::get(copy.getContext()));
  use.set(copy);
}

void Mover::setResult(Operation *op, Channels channels) {
  Value result = op->getResult(0);
  RankedTensorType type = getTensorType(result);
  result.setType(type.clone(channels.toStored(Shape(type.getShape()))));
  if (channels)
    moved[result] = channels;
}

void Mover::renameIndices(Operation *op) {
  constexpr StringLiteral kName = "indices";
  Indices indices(op->getAttrOfType<StringAttr>(kName));
  SmallVector<std::string> terms;
  Channels ofResult;
  for (auto [term, operand] : llvm::zip(indices.operands, op->getOperands())) {
    Channels channels = moved.lookup(operand);
    terms.push_back(channels.toStored(term.str()));
    if (!ofResult)
      ofResult = findChannels(indices.result,
                              term.slice(channels.begin, channels.end));
  }
  op->setAttr(
      kName,
      StringAttr::get(op->getContext(),
                      Indices::join(llvm::to_vector_of<StringRef>(terms),
                                    ofResult.toStored(indices.result.str()))));
  setResult(op, ofResult);
}

Channels Mover::follow(Operation *op) {
  Channels channels;
  for (Value operand : op->getOperands().drop_back(isa<ModeOp>(op) ? 1 : 0))
    channels = channels ? channels : moved.lookup(operand);
  for (OpOperand &use : op->getOpOperands())
    reorder(use, channels);
  setResult(op, channels);
  return channels;
}

bool Mover::visit(ConvolutionOp op) {
  // In f32, tensor cores are not used.
  if (op.getChannelsLast() || getElementTypeOrSelf(op.getLhs()).isF32())
    return false;
  constexpr Channels kSecond = Channels::ofConvolution(/*channelsLast=*/true);
  for (OpOperand &use : op->getOpOperands())
    if (use.getOperandNumber() == 1 && op.getKind() != ConvolutionKind::Filter)
      reorderFilter(use, kSecond);
    else
      reorder(use, kSecond);
  op.setChannelsLast(true);
  setResult(op, kSecond);
  sparedBytes += getByteSize(op.getLhs().getType()) + getByteSize(op.getType());
  return true;
}

/// It must neither join the channels with their neighbours nor cut across them.
bool Mover::visit(ReshapeOp op) {
  Channels from = moved.lookup(op.getInput());
  Shape before = getWrittenShape(op.getInput());
  ArrayRef<int64_t> after = op.getType().getShape();
  auto count = [](ArrayRef<int64_t> shape, int64_t dims) {
    return llvm::product_of(shape.take_front(dims));
  };
  Channels to;
  for (int64_t dims = 0; dims < std::ssize(after) && !to; ++dims) {
    if (count(after, dims) == count(before, from.end) && dims > to.begin)
      to.end = dims;
    else if (count(after, dims) == count(before, from.begin))
      to.begin = dims;
  }
  if (!to || count(after, to.begin) != count(before, from.begin))
    return false;
  setResult(op, to);
  return true;
}

/// A window of one tap passes over each dimension of the channels.
bool Mover::visit(PoolOp op) {
  Channels channels = moved.lookup(op.getInput());
  if (op.getType().getRank() - std::ssize(op.getTaps()) < channels.end)
    return false;
  auto extend = [&](ArrayRef<int64_t> values, int64_t neutral) {
    Shape all(values);
    all.append(channels.end - channels.begin, neutral);
    return all;
  };
  op.setTaps(extend(op.getTaps(), 1));
  op.setStrides(extend(op.getStrides(), 1));
  op.setPadding(extend(op.getPadding(), 0));
  op.setDilations(extend(op.getDilations(), 1));
  follow(op);
  return true;
}

bool Mover::visit(GatherOp op) {
  Channels channels = moved.lookup(op.getTable());
  if (!channels || op.getDim() < channels.end || op.getBatch() > channels.begin)
    return false;
  reorder(op.getPositionsMutable(), {});
  op.setDim(op.getDim() - (channels.end - channels.begin));
  setResult(op, channels);
  return true;
}

/// The mask follows from each element's index as the model wrote it. So ones
/// are dropped in that order, and no kernel stores them.
bool Mover::visit(DropoutOp op) {
  Value input = op.getInput();
  Channels channels = moved.lookup(input);
  TensorBuilder b(op);
  Type element = op.getType().getElementType();
  RankedTensorType type = op.getType().clone(b.getF32Type());
  Value ones = b.splat(type, 1);
  Value factors = DropoutOp::create(b, type, ones, op.getRate(), op.getSite());
  for (Value added : {ones, factors})
    nameAsPartOf(added, op);
  std::string written = Indices::ofRank(type.getRank());
  std::string stored = channels.toStored(written);
  Value result = b.map(
      Indices::join({stored, written}, stored), {input, factors},
      [](ScalarBuilder &s) {
        return (s[1].like(0) < s[1]).selectOrZero(s[0] * s[1]);
      },
      element);
  result.getDefiningOp()->setDiscardableAttrs(
      op->getDiscardableAttrDictionary());
  moved[result] = channels;
  op.getResult().replaceAllUsesWith(result);
  op.erase();
  return true;
}

bool Mover::visit(Operation *op) {
  if (auto convolution = dyn_cast<ConvolutionOp>(op))
    return visit(convolution);
  if (llvm::none_of(op->getOperands(),
                    [&](Value operand) { return moved.contains(operand); }))
    return true;
  return TypeSwitch<Operation *, bool>(op)
      .Case<ReshapeOp, PoolOp, GatherOp, DropoutOp>(
          [&](auto known) { return visit(known); })
      .Case<MapOp, MeanOp, ReduceOp>([&](auto) {
        renameIndices(op);
        return true;
      })
      .Case<SliceOp, PadOp, ConcatOp>([&](auto along) {
        along.setDim(
            follow(op).toStored(along.getDim(), along.getType().getRank()));
        return true;
      })
      .Case<StopGradientOp, ModeOp>([&](auto) {
        follow(op);
        return true;
      })
      .Default(false);
}

void Mover::run(ModelOp model) {
  for (Operation &op : llvm::make_early_inc_range(*model.getBody()))
    if (!visit(&op))
      for (OpOperand &use : op.getOpOperands())
        reorder(use, {});
}

/// What only evaluation or prediction need must not change a training plan.
static bool gainsInTraining(ModelOp model) {
  OwningOpRef<ModelOp> trial = model.clone();
  if (!model.isForwardOnly())
    keepTraining(*trial);
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*trial->getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
  Mover mover;
  mover.run(*trial);
  return mover.gains();
}

namespace {
struct ChannelsLastPass : oslo::impl::ChannelsLastPassBase<ChannelsLastPass> {
  void runOnOperation() override {
    FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
    if (failed(model))
      return signalPassFailure();
    if (model->getOps<ConvolutionOp>().empty())
      return;
    if (gainsInTraining(*model))
      Mover().run(*model);
  }
};
} // namespace

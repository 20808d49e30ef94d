//===- Launches.cpp - Kernels on the contents of buffers ------------------===//

#include "passes/check/Launches.h"

#include "dialects/oslo/OsloOps.h"
#include "passes/check/Claims.h"
#include "passes/check/Work.h"

#include <set>

using namespace mlir;
using namespace oslo;

static bool isFlat(Value tensor) {
  RankedTensorType type = getTensorType(tensor);
  return type.getRank() == 1 && type.getDimSize(0) > 1;
}

/// The bytes of one element, if `tensor` has the shape of its kernel's first
/// result. Else 0, for it serves all elements.
static int64_t getStride(Value tensor) {
  RankedTensorType type = getTensorType(tensor);
  Value result = tensor.getParentBlock()->back().getOperand(0);
  return type.getShape() == getTensorType(result).getShape()
             ? getByteSize(type) / type.getNumElements()
             : 0;
}

/// Whether `body` maps flat buffers element by element, as rows for which it
/// looks up values of their parameters.
static bool mapsRows(Block &body) {
  auto isElementwise = [](Operation &op) {
    // The lookups give vectors, by way of one row of a table.
    return isa<MapOp, IotaOp, SliceOp, ReshapeOp, YieldOp>(op) ||
           (isa<GatherOp>(op) && !getStride(op.getResult(0)));
  };
  return getTensorType(body.back().getOperand(0)).getRank() == 2 &&
         llvm::any_of(
             body,
             [](Operation &op) { return op.hasAttr(kByParameterAttr); }) &&
         llvm::all_of(body.back().getOperands(), getStride) &&
         llvm::all_of(body, isElementwise);
}

/// If `body` maps vectors of one length and scalars to such vectors, element by
/// element: that length.
static std::optional<int64_t> getFlatLength(Block &body) {
  OperandRange results = body.back().getOperands();
  if (!isFlat(results.front()))
    return std::nullopt;
  ArrayRef<int64_t> shape = getTensorType(results.front()).getShape();
  auto isVector = [&](Value tensor) {
    return getTensorType(tensor).getShape() == shape;
  };
  auto isVectorOrScalar = [&](Value tensor) {
    return isVector(tensor) || getTensorType(tensor).getRank() == 0;
  };
  if (!llvm::all_of(results, isVector) ||
      !llvm::all_of(body.getArguments(), isVectorOrScalar) ||
      !llvm::all_of(body.without_terminator(), llvm::IsaPred<MapOp>))
    return std::nullopt;
  return shape.front();
}

/// One kernel updates a pool of parameters that are sharded in different ways,
/// so each range of elements is followed by itself.
LogicalResult Launch::runByRanges(int64_t elements) {
  Block &body = *kernel.getBody();
  SmallVector<Pieces, 0> pieces;
  std::set<int64_t> ends{elements};
  for (auto [buffer, tensor] : llvm::zip_equal(inputs, body.getArguments())) {
    FailureOr<Pieces> found = frame.readPieces(op, buffer);
    if (failed(found))
      return failure();
    if (int64_t stride = getStride(tensor)) {
      for (const Piece &piece : *found)
        ends.insert(std::min(llvm::divideCeilSigned(piece.bytes.end, stride),
                             elements));
    } else if (found->size() > 1) {
      FailureOr<Contents> whole = frame.read(op, buffer, /*isFlat=*/true);
      if (failed(whole))
        return failure();
      found->truncate(1);
      found->front().value.contents = std::move(*whole);
    }
    pieces.push_back(std::move(*found));
  }

  SmallVector<Pieces, 0> written(outputs.size());
  int64_t begin = 0;
  for (int64_t end : ends) {
    SmallVector<Contents> range;
    for (auto [all, tensor] : llvm::zip_equal(pieces, body.getArguments())) {
      const Piece *piece = llvm::partition_point(all, [&](const Piece &piece) {
        return piece.bytes.end <= begin * getStride(tensor);
      });
      range.push_back(piece == all.end() ? ranks.getZeros()
                                         : piece->value.contents);
      range.back().forgetWhereSplit();
    }
    auto results = inferKernel(op, body, ranks, range);
    if (failed(results))
      return failure();
    for (auto [all, tensor, result] :
         llvm::zip_equal(written, body.back().getOperands(), *results))
      all.push_back(
          {{begin * getStride(tensor), end * getStride(tensor)}, {result}});
    begin = end;
  }
  for (auto [buffer, all] : llvm::zip_equal(outputs, written))
    if (failed(frame.writePieces(op, buffer, std::move(all))))
      return failure();
  return success();
}

LogicalResult Launch::run(SmallVector<Contents> given) {
  Block &body = *kernel.getBody();
  auto holdsSeveral = [&](Value buffer) {
    return frame.get(buffer).size() > 1;
  };
  if (std::optional<int64_t> elements = getFlatLength(body);
      elements && given.empty() && llvm::any_of(inputs, holdsSeveral))
    return runByRanges(*elements);
  if (given.empty() && mapsRows(body))
    return runByRanges(
        getTensorType(body.back().getOperand(0)).getNumElements());

  for (Value buffer : inputs) {
    FailureOr<Contents> input =
        frame.read(op, buffer, isFlat(body.getArgument(given.size())));
    if (failed(input))
      return failure();
    given.push_back(std::move(*input));
  }
  return frame.write(op, outputs, inferKernel(op, body, ranks, given));
}

//===- Frame.cpp - The contents of a routine's or stage's buffers ---------===//

#include "passes/check/Frame.h"

#include "passes/check/Effects.h"

using namespace mlir;
using namespace oslo;

static ByteRange getBytes(Value buffer) {
  return {0, exec::getBufferBytes(buffer)};
}

Pieces Frame::get(Value buffer) const {
  auto [root, offset] = exec::getOrigin(buffer);
  const auto *found = buffers.find(root);
  return found == buffers.end() ? Pieces()
                                : found->second.get(getBytes(buffer) + offset);
}

void Frame::set(Value buffer, ArrayRef<Piece> pieces) {
  auto [root, offset] = exec::getOrigin(buffer);
  for (Piece piece : pieces) {
    piece.bytes = piece.bytes + offset;
    if (isa<BlockArgument>(root))
      changes[root].set(piece);
    buffers[root].set(std::move(piece));
  }
}

void Frame::set(Value buffer, const Stored &whole) {
  set(buffer, Piece{getBytes(buffer), whole});
}

Pieces Frame::getChanges(Value argument) const {
  auto found = changes.find(argument);
  return found == changes.end() ? Pieces()
                                : found->second.get(getBytes(argument));
}

FailureOr<Pieces> Frame::readPieces(Operation *op, Value buffer) {
  Pieces pieces = get(buffer);
  for (Piece &piece : pieces) {
    if (Operation *alloc = piece.value.leftIn) {
      InFlightDiagnostic error = emitErrorIn(op);
      error << "reads what the step before left in a buffer, wanted the zeros "
               "that the first step finds";
      error.attachNote(alloc->getLoc()) << "the buffer";
      return LogicalResult(error);
    }
    if (std::exchange(piece.value.lastTerm, nullptr))
      set(buffer, piece);
  }
  return pieces;
}

FailureOr<Contents> Frame::read(Operation *op, Value buffer, bool isFlat) {
  FailureOr<Pieces> pieces = readPieces(op, buffer);
  if (failed(pieces))
    return failure();
  FailureOr<Contents> whole = ranks->getZeros();
  for (Piece &piece : *pieces) {
    // A part of a tensor may be a single row of its split dimension.
    piece.value.contents.forEachReadings([&](Readings &readings) {
      if (readings.hasKnownSplit() && piece.isCut && !isFlat)
        readings.allow(Readings::getThin());
    });
    if (piece.isCut || piece.bytes != getBytes(buffer))
      piece.value.contents.forgetWhereSplit();
    whole = ranks->combine(op, *whole, piece.value.contents);
    if (failed(whole))
      return failure();
  }
  return whole;
}

static LogicalResult checkNothingIsLost(Operation *op, ArrayRef<Piece> pieces) {
  for (const Piece &piece : pieces) {
    if (!piece.value.lastTerm)
      continue;
    InFlightDiagnostic error = emitErrorIn(piece.value.lastTerm);
    error << "adds to a partial sum that nothing reduces afterwards";
    error.attachNote(op->getLoc()) << "the sum is lost here";
    return error;
  }
  return success();
}

LogicalResult Frame::writePieces(Operation *op, Value buffer, Pieces pieces) {
  Pieces old = get(buffer);
  if (failed(checkNothingIsLost(op, old)))
    return failure();
  bool addsTo = llvm::any_of(getEffects(op).reads, [&](OpOperand *operand) {
    return operand->get() == buffer;
  });
  // A total, such as the count of labels, is no sample's own, even where a rank
  // has only one sample. Over other axes, one number may be a weight's shard.
  bool startsTotal = exec::getBufferBytes(buffer) == sizeof(float) &&
                     old.size() == 1 && old.front().value.contents.isZero;
  for (Piece &piece : pieces) {
    for (Axis axis : ranks->getAxes()) {
      Readings &readings = piece.value.contents[axis];
      if (!addsTo || !readings.partialSum || readings.same)
        continue;
      piece.value.lastTerm = op;
      if (startsTotal && ranks->splitsOnlySamples(axis))
        readings = {.partialSum = true, .origin = op};
    }
  }
  set(buffer, pieces);
  return success();
}

LogicalResult Frame::write(Operation *op, Value buffer,
                           const Contents &contents) {
  return writePieces(op, buffer, {Piece{getBytes(buffer), {contents}}});
}

LogicalResult Frame::write(Operation *op, ValueRange outputs,
                           const FailureOr<SmallVector<Contents>> &contents) {
  if (failed(contents))
    return failure();
  for (auto [buffer, result] : llvm::zip_equal(outputs, *contents))
    if (failed(write(op, buffer, result)))
      return failure();
  return success();
}

LogicalResult Frame::endLives(Operation *op) {
  auto ends = [](Value root) {
    return !isa<BlockArgument>(root) && !exec::isPersistent(root);
  };
  for (Value root : buffers.keys())
    if (ends(root) && failed(checkNothingIsLost(op, get(root))))
      return failure();
  buffers.remove_if([&](const auto &entry) { return ends(entry.first); });
  return success();
}

//===- Stripes.cpp - A sequence that is dealt out in turn -----------------===//

#include "passes/partition/Stripes.h"

#include "dialects/oslo/Transposes.h"
#include "passes/partition/SplitAttention.h"
#include "passes/partition/Trips.h"

using namespace mlir;
using namespace oslo;

Stripes::Stripes(ShardBuilder &builder, AxisSet axes, int64_t length)
    : builder(builder), b(builder.b), axes(axes), length(length),
      ranks(builder.sharding.mesh.getSize(axes)),
      perRank(llvm::divideCeilSigned(length, ranks)) {}

Value &Stripes::getStripe(Value shard, int64_t dim) const {
  return builder.getExchanged(
      shard, b.getStringAttr("stripes " + Twine(dim) + " " + Twine(axes)));
}

Value Stripes::deal(Value shard, int64_t dim) const {
  Value &stripe = getStripe(shard, dim);
  if (stripe)
    return stripe;
  Value turns =
      reshapeDims(b, b.pad(shard, dim, /*start=*/0, getPaddedLength()), dim, 1,
                  {perRank, ranks});
  turns = builder.resharder.allToAll(turns, axes, /*cut=*/dim + 1,
                                     /*joined=*/dim);
  return stripe =
             claimTrip(shard, reshapeDims(b, turns, dim, 2, getPaddedLength()));
}

Value Stripes::collect(Value stripe, int64_t dim) const {
  Value turns = builder.resharder.allToAll(
      reshapeDims(b, stripe, dim, 1, {getPaddedLength(), 1}), axes,
      /*cut=*/dim, /*joined=*/dim + 1);
  Value shard = b.slice(reshapeDims(b, turns, dim, 2, getPaddedLength()), dim,
                        /*start=*/0, length);
  getStripe(shard, dim) = stripe;
  return claimTrip(stripe, shard);
}

/// Reads dimension `dim` as a matrix.
Value Stripes::transpose(Value input, int64_t dim, int64_t rows,
                         int64_t columns) const {
  input = reshapeDims(b, input, dim, 1, {rows, columns});
  input = moveDimension(b, input, dim, dim + 1);
  return reshapeDims(b, input, dim, 2, rows * columns);
}

Value Stripes::dealAll(Value shards, int64_t dim) const {
  Value padded = b.pad(reshapeDims(b, shards, dim, 1, {ranks, length}), dim + 1,
                       /*start=*/0, getPaddedLength());
  return transpose(reshapeDims(b, padded, dim, 2, ranks * getPaddedLength()),
                   dim, getPaddedLength(), ranks);
}

Value Stripes::collectAll(Value stripes, int64_t dim) const {
  Value padded =
      reshapeDims(b, transpose(stripes, dim, ranks, getPaddedLength()), dim, 1,
                  {ranks, getPaddedLength()});
  return reshapeDims(b, b.slice(padded, dim + 1, /*start=*/0, length), dim, 2,
                     ranks * length);
}

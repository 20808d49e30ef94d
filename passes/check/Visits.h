//===- Visits.h - Blocks that are not the rank's own ------------*- C++ -*-===//
//
// A permute turns a split into a visitor. A sum over a visitor is one term of a
// ring's sum, which is a value once each rank has every term.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_CHECK_VISITS_H
#define OSLO_PASSES_CHECK_VISITS_H

#include "passes/check/Contents.h"

namespace oslo {

/// Of all the visitors of `operands`, in order.
llvm::SmallVector<Deal> listVisitors(llvm::ArrayRef<Contents> operands);

/// The terms that an op on `operands` has, each of which it may have only once.
mlir::FailureOr<Terms> joinTerms(mlir::Operation *op, const Ranks &ranks,
                                 llvm::ArrayRef<Contents> operands);

/// Takes in the visitors that have come home, makes terms of those that `op`
/// summed over, and ends the sum if it is whole.
mlir::LogicalResult settle(mlir::Operation *op, const Ranks &ranks,
                           Contents &contents);

/// Removes and gives the readings of `contents` under `deal`, own or not.
Readings takeReadings(const Ranks &ranks, Contents &contents, Deal deal);

/// How many ranks further each gets its tensor from, if that is the same for
/// all.
std::optional<int64_t> getRotation(exec::CollectiveOp permute);

mlir::FailureOr<Contents>
inferPermute(exec::CollectiveOp op, const Ranks &ranks, const Contents &source);

/// Refuses visitors and terms that differ along `axes`. `use` is a verb phrase
/// that they are the object of.
mlir::LogicalResult checkSettled(mlir::Operation *op, const Ranks &ranks,
                                 const Contents &contents,
                                 const llvm::Twine &use,
                                 AxisSet axes = ~AxisSet{0});

/// Reports that `op` takes a sum that lacks terms for a value.
mlir::LogicalResult refuseTerms(mlir::Operation *op, const Ranks &ranks,
                                const Terms &terms, const llvm::Twine &use);

/// Reports that the `operands` of `what` hold blocks that do not belong
/// together, of which those under `deal` are some.
mlir::LogicalResult refuseVisitors(mlir::Operation *op, const Ranks &ranks,
                                   llvm::StringRef what, Deal deal,
                                   llvm::ArrayRef<Contents> operands);

/// As in "the block of the rank 2 further along cp".
std::string describe(const Ranks &ranks, Deal deal);

} // namespace oslo

#endif // OSLO_PASSES_CHECK_VISITS_H

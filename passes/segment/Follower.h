//===- Follower.h - A forward-only model, cut as its leader is --*- C++ -*-===//

#ifndef OSLO_PASSES_SEGMENT_FOLLOWER_H
#define OSLO_PASSES_SEGMENT_FOLLOWER_H

#include "passes/segment/Outliner.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringMap.h"

namespace oslo {

/// Each piece reads only parameters that its leader's piece reads, so it finds
/// them at hand under any plan.
class Follower {
public:
  /// Copies `leader`, which must still have its outputs, metrics and modes.
  Follower(ModelOp leader, EntryPoint entry);

  /// Takes the leader's pieces, before they are outlined.
  void noteCuts(llvm::ArrayRef<Piece> pieces);
  /// Once they are, adds the follower's module to the leader's, or the reason
  /// why there is none.
  void segment();

private:
  std::vector<Piece> cutIntoPieces(const Outliner &outliner);
  bool addRelays(llvm::ArrayRef<Piece> pieces);

  ModelOp leader, model;
  EntryPoint entry;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::IRMapping copies;
  /// The numbers of the leader's pieces that read each parameter, in order.
  llvm::StringMap<llvm::SmallVector<size_t, 1>> holders;
  size_t numPieces = 0;
  /// The first piece that an op may be in.
  llvm::DenseMap<mlir::Operation *, size_t> homes;
  llvm::DenseSet<mlir::Operation *> relays;
};

} // namespace oslo

#endif // OSLO_PASSES_SEGMENT_FOLLOWER_H

//===- CallRole.h - What a call of a routine is part of ---------*- C++ -*-===//
//
// Only reports need it, so it lies in the call's location.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_SCHEDULE_CALLROLE_H
#define OSLO_PASSES_SCHEDULE_CALLROLE_H

#include "mlir/IR/Builders.h"

namespace oslo {

struct CallRole {
  /// The name of a task's work, or of the phase of a call within a task.
  llvm::StringRef work;
  /// The task's part of the pipeline, or the number of the model's call.
  int64_t index = 0;

  void attachTo(mlir::Operation *call) const {
    mlir::Builder b(call->getContext());
    call->setLoc(b.getFusedLoc(
        call->getLoc(),
        b.getArrayAttr({b.getStringAttr(work), b.getI64IntegerAttr(index)})));
  }

  static std::optional<CallRole> readFrom(mlir::Operation *call) {
    auto fused =
        llvm::dyn_cast<mlir::FusedLocWith<mlir::ArrayAttr>>(call->getLoc());
    if (!fused || fused.getMetadata().size() != 2)
      return std::nullopt;
    auto work = llvm::dyn_cast<mlir::StringAttr>(fused.getMetadata()[0]);
    auto index = llvm::dyn_cast<mlir::IntegerAttr>(fused.getMetadata()[1]);
    if (!work || !index)
      return std::nullopt;
    return CallRole{work, index.getValue().getSExtValue()};
  }
};

} // namespace oslo

#endif // OSLO_PASSES_SCHEDULE_CALLROLE_H

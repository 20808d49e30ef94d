//===- Members.h - Parameters that stack several weights --------*- C++ -*-===//
//
// A parameter with members is their stack along dimension 0. Each member is a
// tensor of its own in files, and starts as it would alone.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_DIALECTS_OSLO_MEMBERS_H
#define OSLO_DIALECTS_OSLO_MEMBERS_H

#include "dialects/oslo/OsloAttrs.h"

namespace oslo {

/// On `oslo.parameter` and `exec.parameter`: for each member, an array of its
/// name and then its aliases.
inline constexpr llvm::StringLiteral kMembersAttr = "oslo.members";

/// Likewise, on a parameter that a pass added to the model: the names under
/// which a file that lacks it, or a member, holds the value to start from. With
/// no names, it then starts from the seed.
inline constexpr llvm::StringLiteral kOriginsAttr = "oslo.origins";

struct Member {
  mlir::StringAttr name;
  llvm::SmallVector<mlir::StringAttr> aliases;
};

/// Empty if `parameter` is no stack.
llvm::SmallVector<Member> getMembers(mlir::Operation *parameter);

mlir::LogicalResult verifyMembers(mlir::Operation *parameter,
                                  llvm::ArrayRef<int64_t> shape,
                                  llvm::ArrayRef<int64_t> stored);

} // namespace oslo

#endif // OSLO_DIALECTS_OSLO_MEMBERS_H

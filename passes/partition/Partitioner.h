//===- Partitioner.h - From a global graph to one rank's --------*- C++ -*-===//

#ifndef OSLO_PASSES_PARTITION_PARTITIONER_H
#define OSLO_PASSES_PARTITION_PARTITIONER_H

#include "passes/partition/Sharding.h"

#include "llvm/Support/Error.h"

namespace oslo {

/// In which the graph of `call`'s segment takes or gives `port`.
LayoutAttr getPortLayout(CallOp call, const Sharding &sharding,
                         const Port &port, bool isResult);

/// Is told that `local` is a rank's part of `global`, as soon as it is built.
using ShardObserver = llvm::function_ref<void(
    mlir::Value global, mlir::Value local, LayoutAttr layout)>;

/// Builds the graph of `call`'s segment as each rank runs it on one
/// micro-batch, and leaves the original as it is. It fails only if the graph
/// mixes samples of different micro-batches.
llvm::Expected<mlir::OwningOpRef<mlir::func::FuncOp>>
partitionGraph(CallOp call, const Sharding &sharding,
               ShardObserver observer = nullptr);

} // namespace oslo

#endif // OSLO_PASSES_PARTITION_PARTITIONER_H

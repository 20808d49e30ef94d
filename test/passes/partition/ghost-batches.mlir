// DEFINE: %{plan} = oslo-opt %s --oslo-segment --oslo-autodiff --oslo-plan
// RUN: not %{plan}="cluster=local:2 pin=dp=2,microbatch=2" 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: %{plan}="cluster=local:2 pin=dp=2,microbatch=2 ghost-batch" --oslo-partition | FileCheck %s
// RUN: %{plan}="cluster=local:2 pin=dp=2,microbatch=4 ghost-batch" | FileCheck %s --check-prefix=WHOLE
// RUN: oslo-opt %s --oslo-compile="cluster=local:2 pin=dp=2,microbatch=2 ghost-batch report=-" -o /dev/null | FileCheck %s --check-prefix=REPORT

// REFUSED: aten.batch_norm in stem.norm needs all samples of the batch at once, which rules out micro-batches; drop microbatch=2, or give each micro-batch its own statistics with --ghost-batch
// WHOLE: oslo.plan
// WHOLE-NOT: ghost_batches
// WHOLE: oslo.model
// REPORT: ghost batches of 4

// The mean is over the data-parallel ranks, but not over the micro-batches.
// CHECK: splits [] ghost_batches
// CHECK: oslo.collective all_reduce {{.*}} over <{dp}> : (tensor<4xf32>)
!x = tensor<8x4xf32>
oslo.model @centered version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<4x4xf32>
  %y = oslo.contract "bi,io->bo" %x, %w : (!x, tensor<4x4xf32>) -> !x
  %mean = oslo.mean "bo->o" %y over_samples : (!x) -> tensor<4xf32> loc("stem.norm"("aten.batch_norm"))
  %centered = oslo.map "bo,o->bo" arith.subf(%y, %mean) : (!x, tensor<4xf32>) -> !x loc("stem.norm"("aten.batch_norm"))
  oslo.loss %centered : !x
}

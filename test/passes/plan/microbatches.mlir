// DEFINE: %{plan} = oslo-opt --oslo-segment --oslo-autodiff --oslo-plan
// RUN: %{plan}="cluster=local:1 pin=microbatch=2" %s | FileCheck %s
// CHECK: mb = 3, tp = 1, microbatch = 2>

// Once the batch is merged with another dimension, it cannot be padded. The
// search passes over such cuts, and a pin that asks for one is refused.
// RUN: %{plan}="cluster=local:4 pin=dp=4" %s | FileCheck %s --check-prefix=WHOLE
// WHOLE: dp = 4, mb = 1
// RUN: not %{plan}="cluster=local:1 pin=microbatch=4" %s 2>&1 | FileCheck %s --check-prefix=PADDED
// PADDED: rules out micro-batches that do not divide the batch evenly; drop microbatch=4

// RUN: sed 's/<6x/<600000x/; s/<18x/<1800000x/' %s > %t.mlir
// RUN: not %{plan}="cluster=local:1 pin=microbatch=1" %t.mlir 2>&1 | FileCheck %s --check-prefix=MANY
// MANY: a step would have 600000 micro-batches, wanted at most 65536

!samples = tensor<6x3x8xf32>
!rows = tensor<18x8xf32>
oslo.model @merged version 1 {
  %x = oslo.input "x" : !samples
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<8x8xf32>
  %rows = oslo.reshape %x : (!samples) -> !rows
  %y = oslo.contract "ri,io->ro" %rows, %w : (!rows, tensor<8x8xf32>) -> !rows
  %terms = oslo.reshape %y : (!rows) -> !samples
  oslo.loss %terms : !samples
}

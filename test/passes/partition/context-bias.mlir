// A bias of relative positions has no samples, yet each rank looks up only the rows of its own queries.
// RUN: oslo-opt %s --oslo-segment --oslo-autodiff --oslo-plan="cluster=local:4 pin=cp=4,cp_mode=ring" \
// RUN:   --oslo-partition | FileCheck %s

// CHECK: oslo.gather {{.*}} -> tensor<2x16x64xf32>
// CHECK: oslo.attention {{.*}} along "hqk" {{.*}} distance = 0>
// CHECK-NOT: oslo.collective all_gather
// CHECK: oslo.scatter_add {{.*}} (tensor<2x16x64xf32>, tensor<16x64xi32>) -> tensor<2x64xf32>
!x = tensor<1x64x8xf32>
!heads = tensor<1x64x2x4xf32>
!w = tensor<8x2x4xf32>
oslo.model @relative version 1 {
  %x = oslo.input "x" : !x
  %in = oslo.parameter "in" normal(0.0, 0.1) : !w
  %out = oslo.parameter "out" normal(0.0, 0.1) : !w
  %table = oslo.parameter "table" normal(0.0, 0.1) : tensor<2x64xf32>
  %tokens = oslo.iota : tensor<64xi32>
  %distances = oslo.map "q,k->qk" arith.subi(%tokens, %tokens)
      : (tensor<64xi32>, tensor<64xi32>) -> tensor<64x64xi32>
  %q = oslo.contract "bsd,dhe->bshe" %x, %in : (!x, !w) -> !heads
  %bias = oslo.gather %table[%distances] dim 1 : (tensor<2x64xf32>, tensor<64x64xi32>) -> tensor<2x64x64xf32>
  %context, %sums = oslo.attention %q, %q, %q bias %bias along "hqk" scale 0.5
      : (!heads, !heads, !heads, tensor<2x64x64xf32>) -> (!heads, tensor<1x64x2xf32>)
  %y = oslo.contract "bshe,dhe->bsd" %context, %out : (!heads, !w) -> !x
  oslo.loss %y : !x
}

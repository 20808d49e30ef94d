// RUN: oslo-opt %examples/mlp.mlir --oslo-make-experts='experts=3 top-k=2' | FileCheck %s
// RUN: not oslo-opt %s --split-input-file --oslo-make-experts 2>&1 | FileCheck %s --check-prefix=NONE

// CHECK-NOT: oslo.parameter "up.weight"
// CHECK: oslo.parameter "router.weight" {{.*}} {oslo.origins = []} : tensor<3x64xf32>
// CHECK: oslo.top_k {{.*}} -> tensor<32x1x2xi32>
// CHECK: oslo.parameter "experts.*.up.weight"
// CHECK-SAME: ["experts.2.up.weight"]], oslo.origins = ["up.weight"]} : tensor<3x64x256xf32>
// CHECK: oslo.grouped_contract
// CHECK: oslo.parameter "experts.*.up.bias"
// CHECK: oslo.parameter "experts.*.down.weight"
// CHECK: oslo.combine {{.*}} -> tensor<32x1x10xf32>

// NONE-COUNT-2: error: --experts found no MLP
!x = tensor<8x4xf32>
oslo.model @nothing_but_a_bias_between version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 0.5) : tensor<4x4xf32>
  %b = oslo.parameter "b" normal(0.0, 0.5) : tensor<4xf32>
  %h = oslo.contract "bi,io->bo" %x, %w : (!x, tensor<4x4xf32>) -> !x
  %a = oslo.map "bo,o->bo" arith.addf(%h, %b) : (!x, tensor<4xf32>) -> !x
  %y = oslo.contract "bi,io->bo" %a, %w : (!x, tensor<4x4xf32>) -> !x
  oslo.loss %y : !x
}

// -----

!x = tensor<8x4xf32>
oslo.model @inside_is_read_elsewhere version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 0.5) : tensor<4x4xf32>
  %h = oslo.contract "bi,io->bo" %x, %w : (!x, tensor<4x4xf32>) -> !x
  %a = oslo.map "bo->bo" math.tanh(%h) : (!x) -> !x
  %y = oslo.contract "bi,io->bo" %a, %w : (!x, tensor<4x4xf32>) -> !x
  oslo.loss %y, %a : !x, !x
}

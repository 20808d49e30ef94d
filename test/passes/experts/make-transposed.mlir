// RUN: oslo-opt %s --oslo-make-experts='experts=3 top-k=2' | FileCheck %s

// The first product reads the channels before the tokens, as after a
// convolution.

// CHECK: oslo.map "abc->acb" {{.*}} -> tensor<2x5x4xf32>
// CHECK: oslo.top_k {{.*}} -> tensor<2x5x2xi32>
// CHECK-COUNT-2: oslo.grouped_contract
// CHECK: oslo.combine {{.*}} -> tensor<2x5x4xf32>
!x = tensor<2x4x5xf32>
!h = tensor<2x5x6xf32>
!y = tensor<2x5x4xf32>
!w = tensor<4x6xf32>
oslo.model @channels_first version 1 {
  %x = oslo.input "x" : !x
  %up = oslo.parameter "up" normal(0.0, 0.5) : !w
  %down = oslo.parameter "down" normal(0.0, 0.5) : !w
  %h = oslo.contract "bct,ci->bti" %x, %up : (!x, !w) -> !h
  %a = oslo.map "bti->bti" math.tanh(%h) : (!h) -> !h
  %y = oslo.contract "bti,ci->btc" %a, %down : (!h, !w) -> !y
  oslo.loss %y : !y
}

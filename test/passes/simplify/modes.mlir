// RUN: oslo-opt %s --oslo-sink-modes --oslo-merge-maps --oslo-lift-modes | FileCheck %s

// Neither the mode nor the output keeps training's three maps from merging.
// CHECK:      %[[P:.*]] = oslo.contract
// CHECK:      %[[TRAINED:.*]] = oslo.map "ab,ab->ab" (%{{.*}} = %[[P]], %{{.*}} = %{{.*}})
// CHECK-NEXT:   arith.mulf
// CHECK-NEXT:   math.tanh
// CHECK-NEXT:   math.exp
// CHECK:      %[[EVALUATED:.*]] = oslo.map "ab->ab" (%{{.*}} = %[[P]])
// CHECK-NEXT:   math.tanh
// CHECK-NEXT:   math.exp
// CHECK:      %[[TERMS:.*]] = oslo.mode %[[TRAINED]], %[[EVALUATED]]
// CHECK:      oslo.output "y"
// CHECK:      oslo.loss %[[TERMS]]
!t = tensor<4x8xf32>
oslo.model @noisy version 1 {
  %x = oslo.input "x" : tensor<4x6xf32>
  %noise = oslo.input "noise" : !t
  %w = oslo.parameter "w" normal(0.0, 0.1) : tensor<6x8xf32>
  %p = oslo.contract "bd,df->bf" %x, %w : (tensor<4x6xf32>, tensor<6x8xf32>) -> !t
  %noisy = oslo.map "bf,bf->bf" arith.mulf(%p, %noise) : (!t, !t) -> !t
  %either = oslo.mode %noisy, %p : !t
  %y = oslo.map "bf->bf" math.tanh(%either) : (!t) -> !t
  %terms = oslo.map "bf->bf" math.exp(%y) : (!t) -> !t
  oslo.output "y" %y : !t
  oslo.loss %terms : !t
}

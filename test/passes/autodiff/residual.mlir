// RUN: oslo-opt %s --oslo-segment --oslo-autodiff | FileCheck %s

// The gradient of a ReLU behind a sum reads the result, and neither term.
// CHECK: %[[Y:[0-9]*]] = oslo.map "bd,bd->bd"
// CHECK: %[[GATED:[0-9]*]] = oslo.map "ab,ab->ab" (%{{.*}} = %{{.*}}, %{{.*}} = %[[Y]])
// CHECK-NEXT: arith.constant
// CHECK-NEXT: arith.cmpf ole
// CHECK: oslo.contract "bi,bd->id" %{{.*}}, %[[GATED]]
!x = tensor<4x8xf32>
oslo.model @residual version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<8x8xf32>
  %0 = oslo.contract "bi,id->bd" %x, %w : (!x, tensor<8x8xf32>) -> !x
  %1 = oslo.map "bd,bd->bd" (%a = %0, %b = %x) : (!x, !x) -> !x {
    %zero = arith.constant 0.0 : f32
    %sum = arith.addf %a, %b : f32
    %low = arith.cmpf ole, %sum, %zero : f32
    %y = arith.select %low, %zero, %sum : f32
    oslo.yield %y : f32
  }
  %2 = oslo.map "bd->bd" math.sin(%1) : (!x) -> !x
  oslo.loss %2 : !x
}

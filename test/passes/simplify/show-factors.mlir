// RUN: oslo-opt %s --split-input-file --oslo-show-factors | FileCheck %s

// A fused weight shows its parts and heads, the tokens are not merged with the
// samples, and no transpose is left.
// CHECK-LABEL: @fused
// CHECK:      %[[X:.*]] = oslo.input "x" : tensor<4x5x6xf32>
// CHECK-NEXT: %[[W:.*]] = oslo.parameter "w" {{.*}} stored [6, 24] : tensor<6x2x3x4xf32>
// CHECK-NEXT: %[[ALL:.*]] = oslo.contract "abc,cdef->abdef" %[[X]], %[[W]]
// CHECK-NEXT: oslo.slice %[[ALL]] dim 2 from 0
// CHECK-NEXT: %[[Q:.*]] = oslo.reshape {{.*}} -> tensor<4x5x3x4xf32>
// CHECK-NEXT: oslo.slice %[[ALL]] dim 2 from 1
// CHECK-NEXT: %[[K:.*]] = oslo.reshape {{.*}} -> tensor<4x5x3x4xf32>
// CHECK-NEXT: oslo.contract "acbd,aebd->abce" %[[Q]], %[[K]]
// CHECK-NEXT: oslo.loss
oslo.model @fused version 1 {
  %x = oslo.input "x" : tensor<4x5x6xf32>
  %w = oslo.parameter "w" normal(0.0, 0.1) : tensor<6x24xf32>
  %unused = oslo.parameter "unused" normal(0.0, 0.1) : tensor<6xf32>
  %rows = oslo.reshape %x : (tensor<4x5x6xf32>) -> tensor<20x6xf32>
  %flat = oslo.contract "mk,kn->mn" %rows, %w : (tensor<20x6xf32>, tensor<6x24xf32>) -> tensor<20x24xf32>
  %both = oslo.reshape %flat : (tensor<20x24xf32>) -> tensor<4x5x24xf32>
  %q0 = oslo.slice %both dim 2 from 0 : (tensor<4x5x24xf32>) -> tensor<4x5x12xf32>
  %k0 = oslo.slice %both dim 2 from 12 : (tensor<4x5x24xf32>) -> tensor<4x5x12xf32>
  %q1 = oslo.reshape %q0 : (tensor<4x5x12xf32>) -> tensor<4x5x3x4xf32>
  %k1 = oslo.reshape %k0 : (tensor<4x5x12xf32>) -> tensor<4x5x3x4xf32>
  %q = oslo.map "bshd->bhsd" (%e = %q1) : (tensor<4x5x3x4xf32>) -> tensor<4x3x5x4xf32> { oslo.yield %e : f32 }
  %k = oslo.map "bshd->bhds" (%e = %k1) : (tensor<4x5x3x4xf32>) -> tensor<4x3x4x5xf32> { oslo.yield %e : f32 }
  %s = oslo.contract "bhqd,bhdk->bhqk" %q, %k : (tensor<4x3x5x4xf32>, tensor<4x3x4x5xf32>) -> tensor<4x3x5x5xf32>
  oslo.loss %s : tensor<4x3x5x5xf32>
}

// -----

// Of the dimensions of extent 1, only that of the samples stays. Positions that
// count up from 0 look nothing up.
// CHECK-LABEL: @one_sample
// CHECK:      %[[X:.*]] = oslo.reshape {{.*}} -> tensor<1x5xf32>
// CHECK-NEXT: %[[W:.*]] = oslo.parameter "w" {{.*}} stored [1, 5] : tensor<5xf32>
// CHECK-NEXT: oslo.map "ab,b->ab" arith.mulf(%[[X]], %[[W]]) : {{.*}} -> tensor<1x5xf32>
// CHECK-NOT:  oslo.gather
oslo.model @one_sample version 1 {
  %x = oslo.input "x" : tensor<1x1x5xf32>
  %w = oslo.parameter "w" normal(0.0, 0.1) : tensor<1x5xf32>
  %y = oslo.map "bus,us->bus" arith.mulf(%x, %w) : (tensor<1x1x5xf32>, tensor<1x5xf32>) -> tensor<1x1x5xf32>
  %i = oslo.iota : tensor<6xi32>
  %from1 = oslo.slice %i dim 0 from 1 : (tensor<6xi32>) -> tensor<5xi32>
  %from0 = oslo.map "s->s" (%e = %from1) : (tensor<5xi32>) -> tensor<5xi32> {
    %one = arith.constant 1 : i32
    %less = arith.subi %e, %one : i32
    oslo.yield %less : i32
  }
  %z = oslo.gather %y[%from0] dim 2 : (tensor<1x1x5xf32>, tensor<5xi32>) -> tensor<1x1x5xf32>
  oslo.loss %z : tensor<1x1x5xf32>
}

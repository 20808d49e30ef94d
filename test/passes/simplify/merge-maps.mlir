// RUN: oslo-opt %s --oslo-merge-maps | FileCheck %s

// The activation becomes one map. The bias stays with its product, and a table
// is not worked out again for each sample.
// CHECK:      %[[TABLE:.*]] = oslo.map "f->f" math.exp
// CHECK:      %[[UP:.*]] = oslo.map "bf,f->bf" arith.addf
// CHECK-NEXT: %[[OUT:.*]] = oslo.map "ab,b->ab" (%{{.*}} = %[[UP]], %{{.*}} = %[[TABLE]])
// CHECK-NEXT:   math.tanh
// CHECK-NEXT:   arith.mulf
// CHECK-NEXT:   arith.addf
// CHECK:      oslo.loss %[[OUT]]
oslo.model @activation version 1 {
  %x = oslo.input "x" : tensor<4x6xf32>
  %w = oslo.parameter "w" normal(0.0, 0.1) : tensor<6x8xf32>
  %b = oslo.parameter "b" normal(0.0, 0.1) : tensor<8xf32>
  %table = oslo.map "f->f" math.exp(%b) : (tensor<8xf32>) -> tensor<8xf32>
  %p = oslo.contract "bd,df->bf" %x, %w : (tensor<4x6xf32>, tensor<6x8xf32>) -> tensor<4x8xf32>
  %up = oslo.map "bf,f->bf" arith.addf(%p, %b) : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  %t = oslo.map "bf->bf" math.tanh(%up) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %g = oslo.map "bf,bf->bf" arith.mulf(%up, %t) : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %out = oslo.map "bf,f->bf" arith.addf(%g, %table) : (tensor<4x8xf32>, tensor<8xf32>) -> tensor<4x8xf32>
  oslo.loss %out : tensor<4x8xf32>
}

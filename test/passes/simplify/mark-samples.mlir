// RUN: oslo-opt %s --split-input-file --oslo-mark-samples | FileCheck %s

// A mean across the batch gets the samples first. One within a sample stays.
// CHECK-LABEL: @means
// CHECK: %[[FIRST:.*]] = oslo.map "cb->bc"
// CHECK: oslo.mean "bc->c" %[[FIRST]] correction 1 over_samples
// CHECK: oslo.mean "cb->b" %{{[0-9]+}} :
!t = tensor<4x6xf32>
oslo.model @means version 1 {
  %x = oslo.input "x" : tensor<6x4xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<4xf32>
  %y = oslo.map "bc,c->cb" arith.mulf(%x, %w) : (tensor<6x4xf32>, tensor<4xf32>) -> !t
  %across = oslo.mean "cb->c" %y correction 1 : (!t) -> tensor<4xf32>
  %z = oslo.map "cb,c->cb" arith.subf(%y, %across) : (!t, tensor<4xf32>) -> !t
  %within = oslo.mean "cb->b" %z : (!t) -> tensor<6xf32>
  oslo.loss %within : tensor<6xf32>
}

// -----

// A sum that is divided by the batch is a mean, even where a reshape has merged
// the samples with their features. A maximum is masked.
// CHECK-LABEL: @sums
// CHECK: oslo.iota {oslo.sample_numbers} : tensor<6xi32>
// CHECK: oslo.reshape %{{.*}} : (tensor<24xf32>) -> tensor<6x4xf32>
// CHECK: oslo.mean "ia->" %{{.*}} over_samples
// CHECK: arith.constant 2.400000e+01
// CHECK: oslo.setting samples
// CHECK: arith.constant 0xFF800000
// CHECK: oslo.reduce max
!x = tensor<6x4xf32>
!s = tensor<f32>
oslo.model @sums version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<4xf32>
  %y = oslo.map "bc,c->bc" arith.mulf(%x, %w) : (!x, tensor<4xf32>) -> !x
  %flat = oslo.reshape %y : (!x) -> tensor<24xf32>
  %sum = oslo.reduce sum "i->" %flat : (tensor<24xf32>) -> !s
  %max = oslo.reduce max "bc->" %y : (!x) -> !s
  %loss = oslo.map ",->b" (%a = %sum, %b = %max) : (!s, !s) -> tensor<6xf32> {
    %batch = arith.constant 6.0 : f32
    %mean = arith.divf %a, %batch : f32
    %both = arith.addf %mean, %b : f32
    oslo.yield %both : f32
  }
  oslo.loss %loss : tensor<6xf32>
}

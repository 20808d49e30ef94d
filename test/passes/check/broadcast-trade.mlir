// The gradient of a sum is equal on all tiles, and may still be traded.
// RUN: oslo build %s --cluster local:2 --pin w=2 --full -o %t | FileCheck %s
// CHECK: all_to_all

!field = tensor<1x4x6xf32>
oslo.model @summed version 1 {
  %x = oslo.input "x" : !field
  %w = oslo.parameter "w" normal(1.0, 0.1) : tensor<4xf32>
  %y = oslo.map "bcn,c->bcn" arith.mulf(%x, %w) : (!field, tensor<4xf32>) -> !field
  %z = oslo.fourier real %y dim 2 length 6 scale 1.0 real : (!field) -> !field
  %terms = oslo.reduce sum "bcn->b" %z : (!field) -> tensor<1xf32>
  oslo.loss %terms : tensor<1xf32>
}

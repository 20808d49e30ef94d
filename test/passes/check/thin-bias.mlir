// Each rank has one of the two outputs, so its bias's gradient is one number,
// which is no total over the ranks.

// RUN: oslo-opt %s --oslo-compile="cluster=local:2 pin=tp=2" | FileCheck %s
// CHECK: exec.parameter "bias" tensor<2xf32> <[{tp}]>

oslo.model @head version 1 {
  %x = oslo.input "x" : tensor<8x1xf32>
  %weight = oslo.parameter "weight" normal(0.0, 0.1) : tensor<2x1xf32>
  %bias = oslo.parameter "bias" normal(0.0, 0.1) : tensor<2xf32>
  %0 = oslo.contract "bd,cd->bc" %x, %weight : (tensor<8x1xf32>, tensor<2x1xf32>) -> tensor<8x2xf32>
  %1 = oslo.map "bc,c->bc" arith.addf(%0, %bias) : (tensor<8x2xf32>, tensor<2xf32>) -> tensor<8x2xf32>
  %2 = oslo.map "bc->bc" math.tanh(%1) : (tensor<8x2xf32>) -> tensor<8x2xf32>
  oslo.loss %2 : tensor<8x2xf32>
}

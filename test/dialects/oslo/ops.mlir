// Every op of the model form prints and parses back.
// RUN: oslo-opt %s | oslo-opt | FileCheck %s

// CHECK: oslo.model @all version 1
oslo.model @all version 1 {
  // CHECK: oslo.input "ids" below 11 or -100 : tensor<2x4xi32>
  %ids = oslo.input "ids" below 11 or -100 : tensor<2x4xi32>
  // CHECK: oslo.parameter "table" normal({{.*}}) stored [11, 6] aliases ["head"]
  %table = oslo.parameter "table" normal(0.0, 0.02) stored [11, 6] aliases ["head"] : tensor<11x2x3xf32>
  %scale = oslo.parameter "scale" normal(1.0, 0.0) : tensor<3xf32>

  // CHECK: oslo.gather %{{.*}}[%{{.*}}] dim 0 frozen 1
  %x = oslo.gather %table[%ids] dim 0 frozen 1 : (tensor<11x2x3xf32>, tensor<2x4xi32>) -> tensor<2x4x2x3xf32>
  // CHECK: oslo.map "bshd,d->bshd" arith.addf(%{{.*}}, %{{.*}}) :
  %y = oslo.map "bshd,d->bshd" arith.addf(%x, %scale) : (tensor<2x4x2x3xf32>, tensor<3xf32>) -> tensor<2x4x2x3xf32>
  // CHECK: oslo.map "bshd->bshd" (%[[A:.*]] = %{{.*}}) :
  // CHECK-NEXT: arith.mulf %[[A]], %[[A]]
  %squared = oslo.map "bshd->bshd" (%a = %y) : (tensor<2x4x2x3xf32>) -> tensor<2x4x2x3xf32> {
    %0 = arith.mulf %a, %a : f32
    oslo.yield %0 : f32
  }
  // CHECK: oslo.norm rms %{{.*}} scale %{{.*}} epsilon
  %normed = oslo.norm rms %squared scale %scale epsilon 1.0e-5 : (tensor<2x4x2x3xf32>, tensor<3xf32>) -> tensor<2x4x2x3xf32>
  // CHECK: oslo.random_keys site 0
  %keys = oslo.random_keys site 0 : tensor<2x4x2xi32>
  // CHECK: oslo.attention causal {{.*}} mask {{.*}} dropout {{.*}} keys
  %context, %lse = oslo.attention causal %normed, %x, %y mask %ids scale 0.5 dropout 0.25 keys %keys
      : (tensor<2x4x2x3xf32>, tensor<2x4x2x3xf32>, tensor<2x4x2x3xf32>, tensor<2x4xi32>, tensor<2x4x2xi32>)
      -> (tensor<2x4x2x3xf32>, tensor<2x4x2xf32>)
  // CHECK: oslo.dropout %{{.*}} rate {{.*}} site 1
  %dropped = oslo.dropout %context rate 0.5 site 1 : (tensor<2x4x2x3xf32>) -> tensor<2x4x2x3xf32>
  // CHECK: oslo.contract "bshd,vhd->bsv"
  %logits = oslo.contract "bshd,vhd->bsv" %dropped, %table : (tensor<2x4x2x3xf32>, tensor<11x2x3xf32>) -> tensor<2x4x11xf32>
  // CHECK: oslo.softmax
  %soft = oslo.softmax %logits : (tensor<2x4x11xf32>) -> tensor<2x4x11xf32>
  // CHECK: oslo.slice %{{.*}} dim 1 from 1
  %tail = oslo.slice %ids dim 1 from 1 : (tensor<2x4xi32>) -> tensor<2x3xi32>
  // CHECK: oslo.pad %{{.*}} dim 1 at 0 fill -100
  %labels = oslo.pad %tail dim 1 at 0 fill -100 : (tensor<2x3xi32>) -> tensor<2x4xi32>
  // CHECK: oslo.cross_entropy
  %terms = oslo.cross_entropy %soft, %labels : (tensor<2x4x11xf32>, tensor<2x4xi32>) -> tensor<2x4xf32>
  // CHECK: oslo.concat %{{.*}}, %{{.*}} dim 1
  %twice = oslo.concat %terms, %terms dim 1 : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x8xf32>
  // CHECK: oslo.iota : tensor<8xi32>
  %positions = oslo.iota : tensor<8xi32>
  // CHECK: oslo.scatter_add %{{.*}} at %{{.*}} dim 1
  %sums = oslo.scatter_add %twice at %positions dim 1 : (tensor<2x8xf32>, tensor<8xi32>) -> tensor<2x6xf32>
  // CHECK: oslo.reshape
  %pairs = oslo.reshape %sums : (tensor<2x6xf32>) -> tensor<2x3x2xf32>
  // CHECK: oslo.reduce max "bpq->bp"
  %worst = oslo.reduce max "bpq->bp" %pairs : (tensor<2x3x2xf32>) -> tensor<2x3xf32>
  // CHECK: oslo.loss %{{.*}} : tensor<2x3xf32>
  oslo.loss %worst : tensor<2x3xf32>
}

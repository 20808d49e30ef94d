// RUN: oslo-opt %s --split-input-file --oslo-mark-samples --oslo-split-loss | FileCheck %s

// Cross-entropy with ignored labels comes out as the native importers write it.
// CHECK-LABEL: @language
// CHECK: %[[COUNTED:.*]] = oslo.map "bs->bs"
// CHECK: %[[TERMS:.*]] = oslo.cross_entropy
// CHECK-NEXT: oslo.loss %[[TERMS]] weights %[[COUNTED]]
!s = tensor<f32>
!t = tensor<6x5xf32>
oslo.model @language version 1 {
  %ids = oslo.input "ids" : tensor<6x5xi32>
  %table = oslo.parameter "table" normal(0.0, 1.0) : tensor<9x9xf32>
  %logits = oslo.gather %table[%ids] dim 0 : (tensor<9x9xf32>, tensor<6x5xi32>) -> tensor<6x5x9xf32>
  %terms = oslo.cross_entropy %logits, %ids : (tensor<6x5x9xf32>, tensor<6x5xi32>) -> !t
  %counted = oslo.map "bs->bs" (%id = %ids) : (tensor<6x5xi32>) -> !t {
    %ignored = arith.constant -100 : i32
    %counts = arith.cmpi ne, %id, %ignored : i32
    %weight = arith.uitofp %counts : i1 to f32
    oslo.yield %weight : f32
  }
  %sum = oslo.reduce sum "bs->" %terms : (!t) -> !s
  %count = oslo.reduce sum "bs->" %counted : (!t) -> !s
  %loss = oslo.map ",->b" arith.divf(%sum, %count) : (!s, !s) -> tensor<6xf32>
  oslo.loss %loss : tensor<6xf32>
}

// -----

// CHECK-LABEL: @two_means
// CHECK: %[[WEIGHTS:.*]] = oslo.input "weights"
// CHECK: %[[ONES:.*]] = oslo.map "->ab"
// CHECK: %[[Y:.*]] = oslo.map "bc,c->bc"
// CHECK: oslo.loss %[[Y]], %[[Y]] weights %[[WEIGHTS]], %[[ONES]]
!s = tensor<f32>
!x = tensor<6x4xf32>
oslo.model @two_means version 1 {
  %x = oslo.input "x" : !x
  %weights = oslo.input "weights" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<4xf32>
  %y = oslo.map "bc,c->bc" arith.mulf(%x, %w) : (!x, tensor<4xf32>) -> !x
  %weighted = oslo.map "bc,bc->bc" arith.mulf(%y, %weights) : (!x, !x) -> !x
  %sum = oslo.reduce sum "bc->" %weighted : (!x) -> !s
  %count = oslo.reduce sum "bc->" %weights : (!x) -> !s
  %first = oslo.map ",->" arith.divf(%sum, %count) : (!s, !s) -> !s
  %second = oslo.mean "bc->" %y : (!x) -> !s
  %loss = oslo.map ",->b" arith.addf(%first, %second) : (!s, !s) -> tensor<6xf32>
  oslo.loss %loss : tensor<6xf32>
}

// -----

// Any affine function of the sums is taken sample by sample.
// CHECK-LABEL: @affine
// CHECK: oslo.count
// CHECK: oslo.reduce sum "c->"
// CHECK: oslo.reduce sum "bc->b"
// CHECK: oslo.setting samples
// CHECK: %[[TERMS:.*]] = oslo.map "b,,->b"
// CHECK: oslo.loss %[[TERMS]] : tensor<6xf32>
!s = tensor<f32>
!x = tensor<6x4xf32>
oslo.model @affine version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<4xf32>
  %y = oslo.map "bc,c->bc" arith.mulf(%x, %w) : (!x, tensor<4xf32>) -> !x
  %sum = oslo.reduce sum "bc->" %y : (!x) -> !s
  %scale = oslo.reduce sum "bc->" %x : (!x) -> !s
  %penalty = oslo.reduce sum "c->" %w : (tensor<4xf32>) -> !s
  %loss = oslo.map ",,->b" (%a = %sum, %b = %scale, %c = %penalty) : (!s, !s, !s) -> tensor<6xf32> {
    %root = math.sqrt %b : f32
    %scaled = arith.divf %a, %root : f32
    %all = arith.addf %scaled, %c : f32
    oslo.yield %all : f32
  }
  oslo.loss %loss : tensor<6xf32>
}

// -----

// CHECK-LABEL: @root_of_mean
// CHECK: %[[MEAN:.*]] = oslo.mean "bc->" %{{.*}} over_samples
// CHECK: oslo.map "->b" math.sqrt(%[[MEAN]])
!x = tensor<6x4xf32>
oslo.model @root_of_mean version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<4xf32>
  %y = oslo.map "bc,c->bc" arith.mulf(%x, %w) : (!x, tensor<4xf32>) -> !x
  %mean = oslo.mean "bc->" %y : (!x) -> tensor<f32>
  %loss = oslo.map "->b" math.sqrt(%mean) : (tensor<f32>) -> tensor<6xf32>
  oslo.loss %loss : tensor<6xf32>
}

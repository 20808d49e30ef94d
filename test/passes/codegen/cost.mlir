// A fusion costs the elements that it touches, not the size of its buffers.
// RUN: oslo-opt %s --oslo-fuse --oslo-print-rules | FileCheck %s

// CHECK-LABEL: func @lookup
// CHECK: oslo.fusion{{.*}}oslo.bytes = 72 :
func.func @lookup(%table: tensor<1000x4xf32>, %at: tensor<2xi32>) -> tensor<2x4xf32> {
  %rows = oslo.gather %table[%at] dim 0 : (tensor<1000x4xf32>, tensor<2xi32>) -> tensor<2x4xf32>
  return %rows : tensor<2x4xf32>
}

// CHECK-LABEL: func @update
// CHECK: oslo.fusion{{.*}}oslo.bytes = 104 :
func.func @update(%rows: tensor<2x4xf32>, %at: tensor<2xi32>, %table: tensor<1000x4xf32>) -> tensor<1000x4xf32> {
  %sums = oslo.scatter_add %rows at %at dim 0 into %table : (tensor<2x4xf32>, tensor<2xi32>, tensor<1000x4xf32>) -> tensor<1000x4xf32>
  return %sums : tensor<1000x4xf32>
}

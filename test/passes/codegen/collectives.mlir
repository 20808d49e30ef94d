// RUN: oslo-opt %s --oslo-fuse | FileCheck %s
// RUN: sed 's/plan cuda/plan cpu/' %s | oslo-opt --oslo-fuse | FileCheck %s --check-prefix=CPU

// CPU-NOT: oslo.fusion

oslo.plan cuda mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 1> splits []
    schedule gpipe optimizer sgd flops_per_byte 1.0 link_cost 1.0

// CHECK-LABEL: @many_short_rows
// CHECK: all_gather {{.*}} over <{tp}> : (tensor<3x64x15xf32>) -> tensor<6x64x15xf32>
// CHECK: reduce_scatter {{.*}} over <{tp}> : (tensor<4x64x20xf32>) -> tensor<2x64x20xf32>
func.func @many_short_rows(%x: tensor<4x16x9x5xf32>, %y: tensor<64x80xf32>) -> (tensor<4x16x18x5xf32>, tensor<64x40xf32>) {
  %0 = oslo.collective all_gather %x over <{tp}> dim 2 : (tensor<4x16x9x5xf32>) -> tensor<4x16x18x5xf32>
  %1 = oslo.collective reduce_scatter %y over <{tp}> dim 1 : (tensor<64x80xf32>) -> tensor<64x40xf32>
  return %0, %1 : tensor<4x16x18x5xf32>, tensor<64x40xf32>
}

// CHECK-LABEL: @few_or_long_rows
// CHECK-NOT: oslo.fusion
func.func @few_or_long_rows(%x: tensor<16x8xf32>, %y: tensor<64x131072xf32>) -> (tensor<16x16xf32>, tensor<64x262144xf32>) {
  %0 = oslo.collective all_gather %x over <{tp}> dim 1 : (tensor<16x8xf32>) -> tensor<16x16xf32>
  %1 = oslo.collective all_gather %y over <{tp}> dim 1 : (tensor<64x131072xf32>) -> tensor<64x262144xf32>
  return %0, %1 : tensor<16x16xf32>, tensor<64x262144xf32>
}

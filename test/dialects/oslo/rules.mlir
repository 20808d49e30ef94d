// RUN: oslo-opt %s --oslo-print-rules | FileCheck %s

func.func @rules(%x: tensor<2x6x8xf32>, %w: tensor<8x5xf32>, %bias: tensor<8xf32>,
                 %ids: tensor<2x6xi32>, %q: tensor<2x6x3x2x4xf32>, %k: tensor<2x6x3x4xf32>) {
  // CHECK: oslo.map {{.*}} oslo.rule = "abc,c->abc"
  %0 = oslo.map "bsd,d->bsd" arith.addf(%x, %bias) : (tensor<2x6x8xf32>, tensor<8xf32>) -> tensor<2x6x8xf32>
  // CHECK: oslo.contract {{.*}} {oslo.bytes = 784 : i64, oslo.flops = 960 : i64, oslo.rule = "abc,cd->abd"}
  %1 = oslo.contract "bsd,df->bsf" %x, %w : (tensor<2x6x8xf32>, tensor<8x5xf32>) -> tensor<2x6x5xf32>
  // CHECK: oslo.reduce {{.*}} oslo.rule = "abc->ac"
  %2 = oslo.reduce max "bsd->bd" %x : (tensor<2x6x8xf32>) -> tensor<2x8xf32>

  // Only the leading parts of merged or cut dimensions can be split.
  // CHECK: oslo.reshape {{.*}} oslo.rule = "abc->abc_"
  %3 = oslo.reshape %x : (tensor<2x6x8xf32>) -> tensor<2x6x4x2xf32>
  // CHECK: oslo.reshape {{.*}} oslo.rule = "a_b->ab"
  %4 = oslo.reshape %x : (tensor<2x6x8xf32>) -> tensor<12x8xf32>
  // CHECK: oslo.reshape {{.*}} oslo.rule = "abc->a_bc"
  %5 = oslo.reshape %x : (tensor<2x6x8xf32>) -> tensor<2x1x6x8xf32>

  // CHECK: oslo.slice {{.*}} oslo.rule = "a_b->a_b"
  %6 = oslo.slice %x dim 1 from 2 : (tensor<2x6x8xf32>) -> tensor<2x3x8xf32>
  // CHECK: oslo.pad {{.*}} oslo.rule = "ab_->ab_"
  %7 = oslo.pad %x dim 2 at 1 : (tensor<2x6x8xf32>) -> tensor<2x6x9xf32>
  // CHECK: oslo.concat {{.*}} oslo.rule = "_ab,_ab->_ab"
  %8 = oslo.concat %x, %x dim 0 : (tensor<2x6x8xf32>, tensor<2x6x8xf32>) -> tensor<4x6x8xf32>

  // A lookup sums over the table's rows, so a split vocabulary gives partial sums.
  // CHECK: oslo.gather {{.*}} oslo.rule = "ab,cd->cdb"
  %9 = oslo.gather %w[%ids] dim 0 : (tensor<8x5xf32>, tensor<2x6xi32>) -> tensor<2x6x5xf32>
  // CHECK: oslo.scatter_add {{.*}} oslo.rule = "abc,ab->dc"
  %10 = oslo.scatter_add %x at %ids dim 0 : (tensor<2x6x8xf32>, tensor<2x6xi32>) -> tensor<7x8xf32>
  // CHECK: oslo.gather {{.*}} dim 1 batch 1 {{.*}} oslo.rule = "abc,ad->adc"
  %own = oslo.gather %x[%ids] dim 1 batch 1 : (tensor<2x6x8xf32>, tensor<2x6xi32>) -> tensor<2x6x8xf32>
  // CHECK: oslo.scatter_max {{.*}} dim 1 batch 1 {{.*}} oslo.rule = "abc,ab->adc"
  %top = oslo.scatter_max %x at %ids dim 1 batch 1 : (tensor<2x6x8xf32>, tensor<2x6xi32>) -> tensor<2x7x8xf32>
  // CHECK: oslo.constant {{.*}} oslo.rule = "->_"} dense<[3, 1, 4]> : tensor<3xi32>
  %data = oslo.constant dense<[3, 1, 4]> : tensor<3xi32>

  // CHECK: oslo.attention {{.*}} oslo.rule = "a_bc_,a_b_,a_b_,a_->a_bc_,a_bc"
  %11:2 = oslo.attention causal %q, %k, %k mask %ids scale 0.5
      : (tensor<2x6x3x2x4xf32>, tensor<2x6x3x4xf32>, tensor<2x6x3x4xf32>, tensor<2x6xi32>)
      -> (tensor<2x6x3x2x4xf32>, tensor<2x6x3x2xf32>)
  return
}

!q = tensor<2x64x3x4xf32>
!rows = tensor<2x64x3xf32>
func.func @attention(%q: !q, %sums: !rows, %ids: tensor<2x64xi32>, %bias: tensor<3x64x64xf32>) {
  // A score costs 32 flops, and all 24,576 are in sight of a window that is too wide.
  // CHECK: oslo.attention window 99 {{.*}} oslo.flops = 786432 :
  %0:2 = oslo.attention window 99 %q, %q, %q scale 0.5 : (!q, !q, !q) -> (!q, !rows)
  // CHECK: oslo.attention window 16 {{.*}} oslo.flops = 344064 :
  %1:2 = oslo.attention window 16 %q, %q, %q scale 0.5 : (!q, !q, !q) -> (!q, !rows)
  // CHECK: oslo.attention causal window 16 {{.*}} oslo.flops = 172032 :
  %2:2 = oslo.attention causal window 16 %q, %q, %q scale 0.5 : (!q, !q, !q) -> (!q, !rows)

  // The gradient of a bias is a partial sum over what it is broadcast over.
  // CHECK: oslo.attention_grad {{.*}} documents %{{.*}} bias %{{.*}} along "hqk"
  // CHECK-SAME: oslo.rule = "a_b_,a_b_,a_b_,a_,b__,a_b_,a_b,a_b_->a_b_,a_b_,a_b_,b__"
  %3:4 = oslo.attention_grad %q, %q, %q documents %ids bias %bias along "hqk" scale 0.5 gave %q, %sums grad %q
      : (!q, !q, !q, tensor<2x64xi32>, tensor<3x64x64xf32>, !q, !rows, !q) -> (!q, !q, !q, tensor<3x64x64xf32>)
  return
}

// A block of a ring costs what its busiest rank sees.
func.func @ring(%q: !q) {
  // CHECK: oslo.attention causal {{.*}} oslo.flops = 393216 :
  %0:2 = oslo.attention causal %q, %q, %q scale 0.5
      {ring = #oslo.ring<axes = <{cp}>, ranks = 4, distance = 1, striped = 64>} : (!q, !q, !q) -> (!q, !rows)
  // CHECK: oslo.attention causal {{.*}} oslo.flops = 786432 :
  %1:2 = oslo.attention causal %q, %q, %q scale 0.5
      {ring = #oslo.ring<axes = <{cp}>, ranks = 4, distance = 1>} : (!q, !q, !q) -> (!q, !rows)
  // What the window leaves of the shard before: a triangle of side 16.
  // CHECK: oslo.attention causal window 16 {{.*}} oslo.flops = 24576 :
  %2:2 = oslo.attention causal window 16 %q, %q, %q scale 0.5
      {ring = #oslo.ring<axes = <{cp}>, ranks = 4, distance = 3>} : (!q, !q, !q) -> (!q, !rows)
  return
}

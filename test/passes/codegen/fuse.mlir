// RUN: oslo-opt %s --oslo-fuse | FileCheck %s
// RUN: oslo-opt %s --oslo-fuse --oslo-fuse | FileCheck %s

!rows = tensor<8x64xf32>

// A row's reduction shares a kernel with what feeds it and what uses it.
// CHECK-LABEL: func @residual_and_center
// CHECK-NEXT: %[[R:.*]]:2 = oslo.fusion(%arg0, %arg1)
// CHECK: oslo.reduce sum
// CHECK-NOT: oslo.fusion
// CHECK: return %[[R]]#0, %[[R]]#1
func.func @residual_and_center(%a: !rows, %b: !rows) -> (!rows, !rows) {
  %x = oslo.map "rc,rc->rc" arith.addf(%a, %b) : (!rows, !rows) -> !rows
  %sum = oslo.reduce sum "rc->r" %x : (!rows) -> tensor<8xf32>
  %y = oslo.map "rc,r->rc" arith.subf(%x, %sum) : (!rows, tensor<8xf32>) -> !rows
  return %x, %y : !rows, !rows
}

// The sum of a column is whole only when its kernel has ended.
// CHECK-LABEL: func @center_columns
// CHECK-NEXT: %[[SUM:.*]] = oslo.fusion(%arg0)
// CHECK: oslo.fusion(%arg0, %[[SUM]])
func.func @center_columns(%x: !rows) -> !rows {
  %sum = oslo.reduce sum "rc->c" %x : (!rows) -> tensor<64xf32>
  %y = oslo.map "rc,c->rc" arith.subf(%x, %sum) : (!rows, tensor<64xf32>) -> !rows
  return %y : !rows
}

// What is cheap is computed again on the other side of a product.
// CHECK-LABEL: func @cheap_producer
// CHECK-NEXT: oslo.fusion(%arg0) : (tensor<8x64xf32>) -> tensor<8x64xf32>
// CHECK: arith.negf
// CHECK: %[[P:.*]] = oslo.contract
// CHECK-NEXT: oslo.fusion(%arg0, %[[P]])
// CHECK: arith.negf
func.func @cheap_producer(%x: !rows, %w: tensor<64x64xf32>) -> !rows {
  %n = oslo.map "rc->rc" arith.negf(%x) : (!rows) -> !rows
  %e = oslo.map "rc->rc" math.exp(%n) : (!rows) -> !rows
  %p = oslo.contract "rk,kc->rc" %e, %w : (!rows, tensor<64x64xf32>) -> !rows
  %y = oslo.map "rc,rc->rc" arith.addf(%n, %p) : (!rows, !rows) -> !rows
  return %y : !rows
}

// What is costly is not computed again for each row.
// CHECK-LABEL: func @costly_broadcast
// CHECK-NEXT: %[[TABLE:.*]] = oslo.fusion(%arg1)
// CHECK: math.cos
// CHECK: oslo.fusion(%arg0, %[[TABLE]])
// CHECK-NOT: math.cos
func.func @costly_broadcast(%x: tensor<512x64xf32>, %angles: tensor<64xf32>) -> tensor<512x64xf32> {
  %cos = oslo.map "c->c" math.cos(%angles) : (tensor<64xf32>) -> tensor<64xf32>
  %y = oslo.map "rc,c->rc" arith.mulf(%x, %cos) : (tensor<512x64xf32>, tensor<64xf32>) -> tensor<512x64xf32>
  return %y : tensor<512x64xf32>
}

// CHECK-LABEL: func @siblings
// CHECK-NEXT: %[[R:.*]]:2 = oslo.fusion(%arg0)
// CHECK: return %[[R]]#0, %[[R]]#1
func.func @siblings(%x: !rows) -> (tensor<8x32xf32>, tensor<8x32xf32>) {
  %left = oslo.slice %x dim 1 from 0 : (!rows) -> tensor<8x32xf32>
  %right = oslo.slice %x dim 1 from 32 : (!rows) -> tensor<8x32xf32>
  return %left, %right : tensor<8x32xf32>, tensor<8x32xf32>
}

// A product of plain matrices is left alone, whatever its unit dimensions.
// CHECK-LABEL: func @plain_product
// CHECK-NEXT: oslo.contract "kum,nk->nmu" %arg0, %arg1
// CHECK-NEXT: oslo.reshape
// CHECK-NEXT: return
func.func @plain_product(%a: tensor<3x1x4xf32>, %b: tensor<5x3xf32>) -> tensor<20xf32> {
  %c = oslo.contract "kum,nk->nmu" %a, %b : (tensor<3x1x4xf32>, tensor<5x3xf32>) -> tensor<5x4x1xf32>
  %flat = oslo.reshape %c : (tensor<5x4x1xf32>) -> tensor<20xf32>
  return %flat : tensor<20xf32>
}

// CHECK-LABEL: func @inner_batch
// CHECK: oslo.map "mbk->bmk"
// CHECK: oslo.contract "bmk,bkn->bmn"
// CHECK: oslo.map "bmn->mbn"
func.func @inner_batch(%a: tensor<4x2x3xf32>, %b: tensor<2x3x5xf32>) -> tensor<4x2x5xf32> {
  %c = oslo.contract "mbk,bkn->mbn" %a, %b : (tensor<4x2x3xf32>, tensor<2x3x5xf32>) -> tensor<4x2x5xf32>
  return %c : tensor<4x2x5xf32>
}

// CHECK-LABEL: func @scatter
// CHECK-NEXT: %[[ZEROS:.*]] = oslo.fusion()
// CHECK: oslo.fusion(%arg0, %arg1, %[[ZEROS]])
// CHECK: oslo.scatter_add {{.*}} into
func.func @scatter(%x: !rows, %at: tensor<8xi32>) -> tensor<9x64xf32> {
  %sums = oslo.scatter_add %x at %at dim 0 : (!rows, tensor<8xi32>) -> tensor<9x64xf32>
  return %sums : tensor<9x64xf32>
}

// CHECK-LABEL: func @own_buffers
// CHECK-NEXT: %[[R:.*]]:3 = oslo.fusion(%arg0)
// CHECK-NOT: math.exp
// CHECK: return %[[R]]#1, %[[R]]#0, %[[R]]#2
func.func @own_buffers(%x: !rows) -> (!rows, !rows, !rows) {
  %y = oslo.map "rc->rc" arith.negf(%x) : (!rows) -> !rows
  %dead = oslo.map "rc->rc" math.exp(%x) : (!rows) -> !rows
  return %x, %y, %y : !rows, !rows, !rows
}

// CHECK-LABEL: func @huge_sum
// CHECK-NEXT: oslo.fusion(%arg0) : (tensor<8589934592xf32>) -> tensor<1048576x1xf32>
// CHECK: oslo.fusion({{.*}}) : (tensor<1048576x1xf32>) -> tensor<128x1xf32>
// CHECK: oslo.fusion({{.*}}, %arg1) : (tensor<128x1xf32>, tensor<f32>) -> tensor<f32>
func.func @huge_sum(%x: tensor<8589934592xf32>, %total: tensor<f32>) -> tensor<f32> {
  %sum = oslo.reduce sum "a->" %x : (tensor<8589934592xf32>) -> tensor<f32>
  %y = oslo.map ",->" arith.addf(%total, %sum) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

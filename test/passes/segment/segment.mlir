// RUN: oslo-opt %examples/transformer.mlir --oslo-segment | FileCheck %s --check-prefix=LAYERS
// RUN: oslo-opt %examples/skip.mlir --oslo-segment | FileCheck %s --check-prefix=SKIP
// RUN: oslo-opt %s --oslo-segment | FileCheck %s

// The halves of a layer become segments, which the layers share.
// LAYERS-LABEL: oslo.model
// LAYERS:      oslo.call @tokens(
// LAYERS-NEXT: oslo.call @attention(
// LAYERS-NEXT: oslo.call @mlp(
// LAYERS-NEXT: oslo.call @attention(
// LAYERS-NEXT: oslo.call @mlp(
// LAYERS-NEXT: oslo.call @loss(

// A value with two readers becomes two edges.
// SKIP:      %[[DOWN:.*]]:2 = oslo.call @encode(
// SKIP-NEXT: oslo.call @squeeze(%[[DOWN]]#0,
// SKIP-NEXT: oslo.call @gate(
// SKIP-NEXT: oslo.call @expand({{.*}}, %[[DOWN]]#1)
// SKIP-NEXT: oslo.call @loss(

// Blocks that differ only in their random sites are equal, and each has its own
// copy of what depends on no parameter.
// CHECK:      oslo.segment @block_0
// CHECK:        oslo.iota
// CHECK:        oslo.dropout {{.*}} site 0
// CHECK-NOT:  oslo.segment @block
// CHECK:      oslo.call @block_0({{.*}}) site 3
// CHECK-NEXT: oslo.call @block_0({{.*}}) site 4
!x = tensor<4x8xf32>
!w = tensor<8x8xf32>
oslo.model @sites version 1 {
  %x = oslo.input "x" : !x
  %w0 = oslo.parameter "block.0" normal(0.0, 1.0) : !w
  %w1 = oslo.parameter "block.1" normal(0.0, 1.0) : !w
  %w2 = oslo.parameter "block.2" normal(0.0, 1.0) : !w
  %w3 = oslo.parameter "block.3" normal(0.0, 1.0) : !w
  %order = oslo.iota : tensor<8xi32>
  %0 = oslo.contract "bi,io->bo" %x, %w0 : (!x, !w) -> !x
  %1 = oslo.contract "bi,io->bo" %0, %w1 : (!x, !w) -> !x
  %2 = oslo.gather %1[%order] dim 1 : (!x, tensor<8xi32>) -> !x
  %3 = oslo.dropout %2 rate 0.5 site 3 : (!x) -> !x
  %4 = oslo.contract "bi,io->bo" %3, %w2 : (!x, !w) -> !x
  %5 = oslo.gather %4[%order] dim 1 : (!x, tensor<8xi32>) -> !x
  %6 = oslo.dropout %5 rate 0.5 site 4 : (!x) -> !x
  %7 = oslo.contract "bi,io->bo" %6, %w3 : (!x, !w) -> !x
  oslo.loss %7 : !x
}

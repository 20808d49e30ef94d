// RUN: oslo-opt %s --split-input-file --oslo-name-activations | FileCheck %s
// RUN: oslo-opt %s --split-input-file --oslo-name-activations --oslo-segment | FileCheck %s --check-prefix=SHARED

// CHECK-LABEL: @layers
// CHECK: oslo.gather {{.*}} {oslo.name = "model.embed"}
// CHECK: oslo.contract {{.*}} {oslo.part_of = "mlp.up"}
// CHECK: arith.addf{{.*}} {oslo.name = "mlp.up"}
// CHECK: math.tanh{{.*}} {oslo.name = "mlp.activation"}
// CHECK: arith.addf(%{{[0-9]+}}, %{{[0-9]+}}) :
// CHECK: oslo.contract {{.*}} {oslo.name = "head.logits"}
// CHECK: oslo.cross_entropy {{.*}} {oslo.name = "head.loss"}

// Only the first layer's input has a name, yet the layers share a segment.
// SHARED: oslo.call @mlp(
// SHARED-NEXT: oslo.call @mlp(
!x = tensor<6x8xf32>
!w = tensor<8x8xf32>
!b = tensor<8xf32>
oslo.model @layers version 1 {
  %ids = oslo.input "ids" : tensor<6xi32>
  %table = oslo.parameter "model.embed.weight" normal(0.0, 1.0) : !w
  %x = oslo.gather %table[%ids] dim 0 : (!w, tensor<6xi32>) -> !x loc("model.embed"("aten.embedding"))

  %w0 = oslo.parameter "model.layers.0.mlp.up.weight" normal(0.0, 1.0) : !w
  %b0 = oslo.parameter "model.layers.0.mlp.up.bias" normal(0.0, 1.0) : !b
  %product0 = oslo.contract "bi,io->bo" %x, %w0 : (!x, !w) -> !x loc("model.layers.0.mlp.up"("aten.linear"))
  %up0 = oslo.map "bo,o->bo" arith.addf(%product0, %b0) : (!x, !b) -> !x loc("model.layers.0.mlp.up"("aten.linear"))
  %active0 = oslo.map "bo->bo" math.tanh(%up0) : (!x) -> !x loc("model.layers.0.mlp"("aten.tanh"))
  %sum0 = oslo.map "bo,bo->bo" arith.addf(%x, %active0) : (!x, !x) -> !x loc("model.layers.0"("aten.add"))

  %w1 = oslo.parameter "model.layers.1.mlp.up.weight" normal(0.0, 1.0) : !w
  %b1 = oslo.parameter "model.layers.1.mlp.up.bias" normal(0.0, 1.0) : !b
  %product1 = oslo.contract "bi,io->bo" %sum0, %w1 : (!x, !w) -> !x loc("model.layers.1.mlp.up"("aten.linear"))
  %up1 = oslo.map "bo,o->bo" arith.addf(%product1, %b1) : (!x, !b) -> !x loc("model.layers.1.mlp.up"("aten.linear"))
  %active1 = oslo.map "bo->bo" math.tanh(%up1) : (!x) -> !x loc("model.layers.1.mlp"("aten.tanh"))
  %sum1 = oslo.map "bo,bo->bo" arith.addf(%sum0, %active1) : (!x, !x) -> !x loc("model.layers.1"("aten.add"))

  %logits = oslo.contract "bi,vi->bv" %sum1, %table : (!x, !w) -> !x loc("lm_head"("aten.linear"))
  %terms = oslo.cross_entropy %logits, %ids : (!x, tensor<6xi32>) -> tensor<6xf32>
  oslo.loss %terms : tensor<6xf32>
}

// -----

// A number after a word is dropped only among equal modules.
// CHECK-LABEL: @scopes
// CHECK: {oslo.name = "stem1.dense"}
// CHECK-COUNT-2: {oslo.name = "mlp.dense"}
!x = tensor<6x8xf32>
!w = tensor<8x8xf32>
oslo.model @scopes version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : !w
  %0 = oslo.contract "bi,io->bo" %x, %w : (!x, !w) -> !x loc("stem1/dense"("dot_general"))
  %1 = oslo.contract "bi,io->bo" %0, %w : (!x, !w) -> !x loc("block_0/mlp/dense"("dot_general"))
  %2 = oslo.contract "bi,io->bo" %1, %w : (!x, !w) -> !x loc("block_1/mlp/dense"("dot_general"))
  oslo.loss %2 : !x
}

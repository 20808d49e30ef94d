// RUN: oslo-opt %s --oslo-lora=rank=2 | FileCheck %s --implicit-check-not=head.lora

// The head has one output, so its weight is a vector. Both layers are adapted.
// CHECK: oslo.parameter "base_model.model.first.lora_A.weight"
// CHECK: oslo.parameter "base_model.model.second.lora_A.weight"
!x = tensor<8x4xf32>
!w = tensor<4x4xf32>
oslo.model @score version 1 {
  %x = oslo.input "x" : !x
  %first = oslo.parameter "first.weight" normal(0.0, 0.5) : !w
  %second = oslo.parameter "second.weight" normal(0.0, 0.5) : !w
  %head = oslo.parameter "head.weight" normal(0.0, 0.5) stored [1, 4] : tensor<4xf32>
  %0 = oslo.contract "bi,oi->bo" %x, %first : (!x, !w) -> !x
  %1 = oslo.contract "bi,oi->bo" %0, %second : (!x, !w) -> !x
  %2 = oslo.contract "bi,i->b" %1, %head : (!x, tensor<4xf32>) -> tensor<8xf32>
  oslo.loss %2 : tensor<8xf32>
}

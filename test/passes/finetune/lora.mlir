// RUN: oslo-opt %s --oslo-lora='rank=2 alpha=6 dropout=0.25' | FileCheck %s
// RUN: oslo-opt %s --oslo-lora=targets=head | FileCheck %s --check-prefix=HEAD
// RUN: not oslo-opt %s --oslo-lora --oslo-lora 2>&1 | FileCheck %s --check-prefix=TWICE

// An adapter has the factors of its weight, and is stored as PEFT stores it.
// CHECK: adapter_config.json = {{.*}}fan_in_fan_out\22: true{{.*}}\22qkv\22
// CHECK: oslo.parameter "qkv.weight" frozen
// CHECK: %[[A:.*]] = oslo.parameter "base_model.model.qkv.lora_A.weight" normal({{.*}} : tensor<2x4xf32>
// CHECK: %[[B:.*]] = oslo.parameter "base_model.model.qkv.lora_B.weight" normal(0.000000e+00, 0.000000e+00) stored [15, 2] : tensor<3x5x2xf32>
// CHECK: %[[KEPT:.*]] = oslo.dropout %[[X:.*]] rate 2.500000e-01 site 0
// CHECK: oslo.contract "bd,rd->br" %[[KEPT]], %[[A]]
// CHECK: %[[LOW:.*]] = oslo.map {{.*}} {oslo.name = "qkv.lora"}
// CHECK: arith.constant 3.0
// CHECK: %[[HIGH:.*]] = oslo.contract "br,her->bhe" %[[LOW]], %[[B]]
// CHECK: %[[BASE:.*]] = oslo.contract "bd,dhe->bhe" %[[X]],
// CHECK: arith.addf(%[[BASE]], %[[HIGH]]) {oslo.name = "qkv"}
// CHECK: oslo.dropout {{.*}} site 1
// CHECK-NOT: lora_A

// HEAD-NOT: qkv.lora_A
// HEAD: "base_model.model.head.lora_A.weight" {{.*}} stored [8, 15] : tensor<8x3x5xf32>
// TWICE: error: the model has an adapter already
!heads = tensor<8x3x5xf32>
oslo.model @two version 1 {
  %x = oslo.input "x" : tensor<8x4xf32>
  %qkv = oslo.parameter "qkv.weight" normal(0.0, 0.5) stored [4, 15] : tensor<4x3x5xf32>
  %head = oslo.parameter "head.weight" normal(0.0, 0.5) stored [6, 15] : tensor<6x3x5xf32>
  %h = oslo.contract "bd,dhe->bhe" %x, %qkv {oslo.name = "qkv"} : (tensor<8x4xf32>, tensor<4x3x5xf32>) -> !heads
  %kept = oslo.dropout %h rate 0.5 site 0 : (!heads) -> !heads
  %y = oslo.contract "fhe,bhe->bf" %head, %kept : (tensor<6x3x5xf32>, !heads) -> tensor<8x6xf32>
  oslo.loss %y : tensor<8x6xf32>
}

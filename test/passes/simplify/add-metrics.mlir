// RUN: oslo-opt %s -split-input-file --oslo-add-metrics --oslo-add-metrics | FileCheck %s

// A label counts if it is not negative and has a weight.
// CHECK-LABEL: oslo.model @classifier
// CHECK:       %[[LOGITS:.*]] = oslo.contract
// CHECK:         arith.cmpi
// CHECK:         arith.cmpf
// CHECK:       oslo.top_k %[[LOGITS]]
// CHECK:       oslo.metric "accuracy"
// CHECK-NEXT:  oslo.output "logits" %[[LOGITS]] :
// CHECK-NEXT:  oslo.loss
oslo.model @classifier version 1 {
  %x = oslo.input "x" : tensor<4x6xf32>
  %y = oslo.input "y" : tensor<4xi32>
  %weights = oslo.input "weights" : tensor<4xf32>
  %w = oslo.parameter "w" normal(0.0, 0.1) : tensor<6x3xf32>
  %logits = oslo.contract "bd,dc->bc" %x, %w : (tensor<4x6xf32>, tensor<6x3xf32>) -> tensor<4x3xf32>
  %terms = oslo.cross_entropy %logits, %y : (tensor<4x3xf32>, tensor<4xi32>) -> tensor<4xf32>
  oslo.loss %terms weights %weights : tensor<4xf32>, tensor<4xf32>
}

// -----

// The labels are the tokens, shifted, so the last position tells the next one.
// CHECK-LABEL: oslo.model @bigram
// CHECK:       %[[LOGITS:.*]] = oslo.gather
// CHECK:       oslo.metric "perplexity"
// CHECK:       oslo.metric "accuracy"
// CHECK-NEXT:  oslo.output "logits" %[[LOGITS]] optional :
// CHECK-NEXT:  %[[BEST:.*]] = oslo.top_k %[[LOGITS]]
// CHECK-NEXT:  oslo.output "tokens" %[[BEST]] stored [4, 5] feeds "text" next_token
// CHECK-NEXT:  oslo.loss
oslo.model @bigram version 1 {
  %text = oslo.input "text" below 9 : tensor<4x5xi32>
  %table = oslo.parameter "table" normal(0.0, 0.1) : tensor<9x9xf32>
  %all = oslo.gather %table[%text] dim 0 : (tensor<9x9xf32>, tensor<4x5xi32>) -> tensor<4x5x9xf32>
  %logits = oslo.slice %all dim 1 from 0 : (tensor<4x5x9xf32>) -> tensor<4x4x9xf32>
  %labels = oslo.slice %text dim 1 from 1 : (tensor<4x5xi32>) -> tensor<4x4xi32>
  %terms = oslo.cross_entropy %logits, %labels : (tensor<4x4x9xf32>, tensor<4x4xi32>) -> tensor<4x4xf32>
  oslo.loss %terms : tensor<4x4xf32>
}

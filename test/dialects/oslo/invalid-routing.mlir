// RUN: oslo-opt %s --split-input-file --verify-diagnostics

func.func @more_than_there_are(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{wanted as many rows, and none longer}}
  %0 = oslo.top_k %x : (tensor<2x3xf32>) -> tensor<2x4xi32>
  return
}

// -----

func.func @no_tokens(%x: tensor<2x3xi32>) {
  // expected-error @+1 {{wanted one type of [batch, tokens, k]}}
  %0 = oslo.drop_overflow %x experts 4 capacity 1 : (tensor<2x3xi32>) -> tensor<2x3xi32>
  return
}

// -----

func.func @no_room(%x: tensor<2x3x1xi32>) {
  // expected-error @+1 {{has 4 experts of capacity 0, wanted both above 0}}
  %0 = oslo.drop_overflow %x experts 4 capacity 0 : (tensor<2x3x1xi32>) -> tensor<2x3x1xi32>
  return
}

// -----

oslo.model @not_for_each_sample version 1 {
  %x = oslo.input "x" : tensor<8xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<3xf32>
  %b = oslo.parameter "b" buffer normal(0.0, 0.0) : tensor<f32>
  // expected-error @+1 {{wanted that type, or one for each sample}}
  oslo.update %b to %w : tensor<f32>, tensor<3xf32>
  oslo.loss %x : tensor<8xf32>
}

// -----

oslo.model @logged_weight version 1 {
  %x = oslo.input "x" : tensor<8xf32>
  // expected-error @+1 {{is logged, which only a buffer can be}}
  %w = oslo.parameter "w" normal(0.0, 1.0) {oslo.log_max = "w"} : tensor<f32>
  oslo.loss %x : tensor<8xf32>
}

// -----

oslo.model @taken_key version 1 {
  %x = oslo.input "x" : tensor<8xf32>
  // expected-error @+1 {{is logged as "loss", wanted a string}}
  %b = oslo.parameter "b" buffer normal(0.0, 0.0) {oslo.log_sum = "loss"} : tensor<f32>
  oslo.loss %x : tensor<8xf32>
}

// -----

oslo.model @one_key_for_two_kinds version 1 {
  %x = oslo.input "x" : tensor<8xf32>
  %a = oslo.parameter "a" buffer normal(0.0, 0.0) {oslo.log_sum = "key"} : tensor<f32>
  // expected-error @+1 {{has the key "key" for both a sum and a maximum}}
  %b = oslo.parameter "b" buffer normal(0.0, 0.0) {oslo.log_max = "key"} : tensor<f32>
  oslo.loss %x : tensor<8xf32>
}

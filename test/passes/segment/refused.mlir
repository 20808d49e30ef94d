// RUN: oslo-opt %s --oslo-segment -split-input-file -verify-diagnostics

oslo.model @unused version 1 {
  %x = oslo.input "x" : tensor<2xf32>
  // expected-error @+1 {{the loss does not depend on parameter "w"}}
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<2xf32>
  oslo.loss %x : tensor<2xf32>
}

// -----

oslo.model @no_data version 1 {
  %x = oslo.input "x" : tensor<2xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<2xf32>
  // expected-error @+1 {{the loss does not depend on any input}}
  oslo.loss %w : tensor<2xf32>
}

// -----

oslo.model @trained_weights version 1 {
  %x = oslo.input "x" : tensor<2xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<2xf32>
  // expected-error @+1 {{the weights of the loss depend on a parameter}}
  oslo.loss %x weights %w : tensor<2xf32>, tensor<2xf32>
}

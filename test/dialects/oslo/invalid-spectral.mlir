// RUN: oslo-opt %s -split-input-file -verify-diagnostics

func.func @no_parts(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has 'tensor<2x3xf32>' as complex, wanted a last dimension of 2}}
  %0 = oslo.fourier %x dim 0 length 2 scale 1.0 real : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @along_parts(%x: tensor<3x2xf32>) {
  // expected-error @+1 {{works along dimension 1 of a tensor of rank 1}}
  %0 = oslo.fourier %x dim 1 length 2 scale 1.0 : (tensor<3x2xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @past_length(%x: tensor<8xf32>) {
  // expected-error @+1 {{has 3 elements from 6 on, in a length of 8}}
  %0 = oslo.fourier real %x dim 0 length 8 scale 1.0 from 6 : (tensor<8xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @too_long(%x: tensor<8xf32>) {
  // expected-error @+1 {{has a length of 2000000, wanted at most 1048576}}
  %0 = oslo.fourier real %x dim 0 length 2000000 scale 1.0 : (tensor<8xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @other_rows(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{which may differ only along dimension 1}}
  %0 = oslo.fourier real %x dim 1 length 8 scale 1.0 : (tensor<4x8xf32>) -> tensor<5x8x2xf32>
  return
}

// -----

func.func @half_of_complex(%x: tensor<8x2xf32>) {
  // expected-error @+1 {{is half, which needs one real side and one complex}}
  %0 = oslo.fourier half %x dim 0 length 8 scale 1.0 : (tensor<8x2xf32>) -> tensor<8x2xf32>
  return
}

// -----

func.func @narrow(%x: tensor<8x2xbf16>) {
  // expected-error @+1 {{yields 'tensor<8x2xbf16>', wanted f32}}
  %0 = oslo.fourier %x dim 0 length 8 scale 1.0 : (tensor<8x2xbf16>) -> tensor<8x2xbf16>
  return
}

// -----

func.func @lone_index(%x: tensor<2x3xf32>, %t: tensor<4x3xf32>) {
  // expected-error @+1 {{has index 'b' in one tensor, wanted two or three}}
  %0 = oslo.transform "bk,lk->l" %x, %t along "kl" : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @backwards(%x: tensor<2x3xf32>, %t: tensor<4x3xf32>) {
  // expected-error @+1 {{is along "lk", wanted an index that is summed over and one that the table adds}}
  %0 = oslo.transform "bk,lk->bl" %x, %t along "lk" : (tensor<2x3xf32>, tensor<4x3xf32>) -> tensor<2x4xf32>
  return
}

// -----

oslo.model @three_parts version 1 {
  %x = oslo.input "x" : tensor<3xf32>
  // expected-error @+1 {{is complex, and stored as [3], wanted floats with a last dimension of 2}}
  %w = oslo.parameter "w" complex normal(0.0, 1.0) : tensor<3xf32>
  oslo.loss %x : tensor<3xf32>
}

// -----

oslo.model @few_values version 1 {
  %x = oslo.input "x" : tensor<3xf32>
  // expected-error @+1 {{wanted 3 dense f32 elements that are not all equal}}
  %w = oslo.parameter "w" buffer normal(0.0, 0.0) {oslo.values = dense<[1.0, 2.0]> : tensor<2xf32>} : tensor<3xf32>
  oslo.loss %x : tensor<3xf32>
}

// -----

oslo.model @trained_table version 1 {
  %x = oslo.input "x" : tensor<3xf32>
  // expected-error @+1 {{but is trained or updated}}
  %w = oslo.parameter "w" normal(0.0, 0.0) {oslo.values = dense<[1.0, 2.0]> : tensor<2xf32>} : tensor<2xf32>
  oslo.loss %x : tensor<3xf32>
}

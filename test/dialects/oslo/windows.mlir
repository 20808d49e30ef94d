// RUN: oslo-opt %s --split-input-file --verify-diagnostics --oslo-print-rules | FileCheck %s

!image = tensor<2x6x9xf32>
!features = tensor<2x4x5xf32>
func.func @rules(%x: !image, %y: !features, %w: tensor<4x6x3xf32>, %g: tensor<4x3x3xf32>) {
  // CHECK: oslo.convolution forward {{.*}} oslo.flops = 1440 : i64, oslo.rule = "ab_,cb_->ac_"
  %0 = oslo.convolution forward %x, %w strides [2] padding [1] dilations [1] : (!image, tensor<4x6x3xf32>) -> !features
  // CHECK: oslo.convolution transposed {{.*}} oslo.flops = 1440 : i64, oslo.rule = "ab_,bc_->ac_"
  %1 = oslo.convolution transposed %y, %w strides [2] padding [1] dilations [1] : (!features, tensor<4x6x3xf32>) -> !image
  // CHECK: oslo.convolution filter {{.*}} into {{.*}} oslo.rule = "ab_,ac_,cb_->cb_"
  %2 = oslo.convolution filter %x, %y into %w strides [2] padding [1] dilations [1]
      : (!image, !features, tensor<4x6x3xf32>) -> tensor<4x6x3xf32>
  // Two groups, which split whole.
  // CHECK: oslo.convolution forward {{.*}} oslo.flops = 720 : i64, oslo.rule = "ab_,b__->ab_"
  %3 = oslo.convolution forward %x, %g strides [2] padding [1] dilations [1] : (!image, tensor<4x3x3xf32>) -> !features

  // CHECK: oslo.pool argmax {{.*}} oslo.rule = "a_b->a_b"
  %4 = oslo.pool argmax %x taps [2, 1] strides [2, 1] padding [0, 0] dilations [1, 1] : (!image) -> tensor<2x3x9xi32>
  // CHECK: oslo.unpool {{.*}} oslo.rule = "ab_->ab_"
  %5 = oslo.unpool %y taps [3] strides [2] padding [1] dilations [1] : (!features) -> tensor<2x4x9xf32>
  return
}

// -----

func.func @unequal_groups(%x: tensor<2x6x9xf32>, %w: tensor<4x2x1xf32>) {
  // expected-error @+1 {{has an image of [2, 6, 9], a filter of [4, 2, 1] and features of [2, 4, 9], wanted channels that fall into equal groups}}
  %0 = oslo.convolution forward %x, %w strides [1] padding [0] dilations [1] : (tensor<2x6x9xf32>, tensor<4x2x1xf32>) -> tensor<2x4x9xf32>
  return
}

// -----

func.func @matrices(%x: tensor<2x2xf32>) {
  // expected-error @+1 {{wanted 3, 4 or 5 dimensions in all of them}}
  %0 = oslo.convolution forward %x, %x strides [] padding [] dilations [] : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @other_batch(%x: tensor<2x2x1xf32>) {
  // expected-error @+1 {{wanted one batch}}
  %0 = oslo.convolution forward %x, %x strides [1] padding [0] dilations [1] : (tensor<2x2x1xf32>, tensor<2x2x1xf32>) -> tensor<3x2x1xf32>
  return
}

// -----

func.func @other_channels(%x: tensor<2x2x1xf32>) {
  // expected-error @+1 {{wanted a filter for each channel of the features}}
  %0 = oslo.convolution forward %x, %x strides [1] padding [0] dilations [1] : (tensor<2x2x1xf32>, tensor<2x2x1xf32>) -> tensor<2x3x1xf32>
  return
}

// -----

func.func @no_stride(%x: tensor<4xf32>) {
  // expected-error @+1 {{has strides [0], wanted 1 numbers from 1 to 16777216}}
  %0 = oslo.pool max %x taps [2] strides [0] padding [0] dilations [1] : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @far_windows(%x: tensor<4xf32>) {
  // expected-error @+1 {{slides 999 windows over 4 positions, wanted all of them within 2^30}}
  %0 = oslo.pool max %x taps [2] strides [16777216] padding [0] dilations [1] : (tensor<4xf32>) -> tensor<999xf32>
  return
}

// -----

func.func @other_rows(%x: tensor<3x4xf32>) {
  // expected-error @+1 {{makes [2, 2] of [3, 4], wanted them to differ only in their last 1 dimensions}}
  %0 = oslo.pool sum %x taps [2] strides [2] padding [0] dilations [1] : (tensor<3x4xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @float_taps(%x: tensor<4xf32>) {
  // expected-error @+1 {{yields 'f32', wanted 'i32'}}
  %0 = oslo.pool argmax %x taps [2] strides [2] padding [0] dilations [1] : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @few_choices(%x: tensor<4xf32>, %taps: tensor<3xi32>) {
  // expected-error @+1 {{chooses by 'tensor<3xi32>', wanted the shape [4]}}
  %0 = oslo.unpool %x at %taps taps [2] strides [2] padding [0] dilations [1] : (tensor<4xf32>, tensor<3xi32>) -> tensor<8xf32>
  return
}

// RUN: oslo-opt %s --split-input-file --oslo-channels-last | FileCheck %s

// Only the input and the first filter are copied. A 1 x 1 filter is the same
// bytes either way.
// CHECK-LABEL: oslo.model @block
// CHECK: oslo.input "x" : tensor<2x3x8x8xbf16>
// CHECK: oslo.map "abcd->acdb" {{.*}} -> tensor<2x8x8x3xbf16>
// CHECK: oslo.map "abcd->acdb" {{.*}} -> tensor<16x3x3x3xbf16>
// CHECK: oslo.convolution forward channels_last {{.*}} -> tensor<2x8x8x16xbf16>
// CHECK: oslo.reshape {{.*}} -> tensor<2x8x8x4x4xbf16>
// CHECK: oslo.mean "nhwgc->ng"
// CHECK: oslo.map "nhwgc,ng->nhwgc"
// CHECK: oslo.pool max {{.*}} taps [2, 2, 1] strides [2, 2, 1] {{.*}} -> tensor<2x4x4x16xbf16>
// CHECK: oslo.concat {{.*}} dim 3
// CHECK: oslo.reshape {{.*}} -> tensor<5x1x1x32xbf16>
// CHECK: oslo.convolution forward channels_last {{.*}} -> tensor<2x4x4x5xbf16>
// CHECK: oslo.mean "nhwc->nc"
// CHECK-NEXT: oslo.loss
!image = tensor<2x16x8x8xbf16>
!grouped = tensor<2x4x4x8x8xbf16>
!pooled = tensor<2x16x4x4xbf16>
oslo.model @block version 1 {
  %x = oslo.input "x" : tensor<2x3x8x8xbf16>
  %w = oslo.parameter "w" normal(0.0, 0.5) : tensor<16x3x3x3xbf16>
  %v = oslo.parameter "v" normal(0.0, 0.5) : tensor<5x32x1x1xbf16>
  %0 = oslo.convolution forward %x, %w strides [1, 1] padding [1, 1] dilations [1, 1] : (tensor<2x3x8x8xbf16>, tensor<16x3x3x3xbf16>) -> !image
  %1 = oslo.reshape %0 : (!image) -> !grouped
  %2 = oslo.mean "ngchw->ng" %1 : (!grouped) -> tensor<2x4xf32>
  %3 = oslo.map "ngchw,ng->ngchw" arith.subf(%1, %2) : (!grouped, tensor<2x4xf32>) -> !grouped
  %4 = oslo.reshape %3 : (!grouped) -> !image
  %5 = oslo.pool max %4 taps [2, 2] strides [2, 2] padding [0, 0] dilations [1, 1] : (!image) -> !pooled
  %6 = oslo.concat %5, %5 dim 1 : (!pooled, !pooled) -> tensor<2x32x4x4xbf16>
  %7 = oslo.convolution forward %6, %v strides [1, 1] padding [0, 0] dilations [1, 1] : (tensor<2x32x4x4xbf16>, tensor<5x32x1x1xbf16>) -> tensor<2x5x4x4xbf16>
  %8 = oslo.mean "nchw->nc" %7 : (tensor<2x5x4x4xbf16>) -> tensor<2x5xf32>
  oslo.loss %8 : tensor<2x5xf32>
}

// -----

// Both images would have to be copied, which cuDNN does faster.
// CHECK-LABEL: oslo.model @alone
// CHECK-NOT: channels_last
!image = tensor<2x16x64xbf16>
oslo.model @alone version 1 {
  %x = oslo.input "x" : !image
  %w = oslo.parameter "w" normal(0.0, 0.5) : tensor<16x16x3xbf16>
  %0 = oslo.convolution forward %x, %w strides [1] padding [1] dilations [1] : (!image, tensor<16x16x3xbf16>) -> !image
  %1 = oslo.softmax %0 : (!image) -> !image
  %2 = oslo.mean "ncw->n" %1 : (!image) -> tensor<2xf32>
  oslo.loss %2 : tensor<2xf32>
}

// RUN: oslo-opt %s --oslo-segment | FileCheck %s --check-prefix=CUT
// RUN: oslo-opt %s --oslo-compile='cluster=local:1' | FileCheck %s --check-prefix=CPU
// RUN: oslo-opt %s --oslo-compile='cluster=h100:1' | FileCheck %s --check-prefix=CUDA

// The mean goes with the convolution that it feeds.
// CUT: oslo.segment @first
// CUT-NOT: oslo.mean
// CUT: oslo.segment @loss
// CUT: oslo.mean

// The input's gradient is made in one buffer, and the filter's in parts.
// CPU: exec.routine @loss_input_grads
// CPU: exec.convolution transposed {{.*}} to %[[GRAD:arg[0-9]+]] of f32
// CPU: exec.launch {{.*}}%[[GRAD]]{{.*}} -> (%[[GRAD]]
// CPU: exec.convolution filter {{.*}} padding [1] {{.*}} to accumulate %{{.*}} of f32 scratch

// cuDNN gets an image that is padded already.
// CUDA: exec.convolution forward image [2, 4, 8195] filter [4, 4, 4] features [2, 4, 8192] strides [1] padding [0]

!x = tensor<2x4x8192xf32>
oslo.model @chain version 1 {
  %x = oslo.input "x" : !x
  %v = oslo.parameter "first.weight" normal(0.0, 1.0) : tensor<4x4x3xf32>
  %w = oslo.parameter "second.weight" normal(0.0, 1.0) : tensor<4x4x4xf32>
  %y = oslo.convolution forward %x, %v strides [1] padding [1] dilations [1] : (!x, tensor<4x4x3xf32>) -> !x
  %mean = oslo.mean "bcl->bc" %y : (!x) -> tensor<2x4xf32>
  %centred = oslo.map "bcl,bc->bcl" arith.subf(%y, %mean) : (!x, tensor<2x4xf32>) -> !x
  %z = oslo.convolution forward %centred, %w strides [1] padding [1] dilations [1] : (!x, tensor<4x4x4xf32>) -> !x
  oslo.loss %z : !x
}

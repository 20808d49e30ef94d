// RUN: oslo-opt %s --split-input-file --oslo-segment --oslo-autodiff \
// RUN:   --oslo-plan="cluster=local:3 pin=h=3,remat=none,swap=none" --oslo-partition > %t
// RUN: FileCheck %s --implicit-check-not=oslo.collective < %t
// RUN: oslo-opt %t --split-input-file --oslo-split | FileCheck %s --check-prefix=KEPT
// RUN: not oslo plan %examples/mlp.mlir --cluster local:2 --pin w=2 2>&1 | FileCheck %s --check-prefix=FLAT

// FLAT: w=2 splits the last position dimension of images, but no input is an image

// One row comes from each neighbour, and the filter's gradient asks for none.
// CHECK-LABEL: @graph
// CHECK: %[[BELOW:.*]] = oslo.collective permute {{.*}} from [1, 2, 0] {oslo.halo} : (tensor<2x4x1x5xf32>)
// CHECK: %[[ABOVE:.*]] = oslo.collective permute {{.*}} from [2, 0, 1] {oslo.halo} : (tensor<2x4x1x5xf32>)
// CHECK: %[[TOP:.*]] = oslo.map "abcd,c->abcd" (%{{.*}} = %[[ABOVE]],
// CHECK: %[[BOTTOM:.*]] = oslo.map "abcd,c->abcd" (%{{.*}} = %[[BELOW]],
// CHECK: %[[WIDE:.*]] = oslo.concat %[[TOP]], %{{.*}}, %[[BOTTOM]] dim 2
// CHECK: oslo.convolution forward %[[WIDE]], {{.*}} padding [0, 1]
// CHECK-COUNT-2: oslo.collective permute {{.*}} (tensor<2x4x1x5xf32>)
// CHECK: oslo.convolution transposed {{.*}} padding [2, 1]
// CHECK: oslo.convolution filter %[[WIDE]],

// The two rows are kept, and the tile with its halo is not.
// KEPT: func.func @forward
// KEPT-NOT: 2x4x6x5
// KEPT-SAME: tensor<2x4x1x5xf32> {oslo.port = #oslo.port<saved
// KEPT-NOT: 2x4x6x5
// KEPT-SAME: {{$}}
!x = tensor<2x4x12x5xf32>
!w = tensor<4x4x3x3xf32>
oslo.model @padded version 1 {
  %x = oslo.input "x" : !x
  %v = oslo.parameter "v" normal(0.0, 1.0) : tensor<4xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : !w
  %scaled = oslo.map "nchw,c->nchw" arith.mulf(%x, %v) : (!x, tensor<4xf32>) -> !x
  %y = oslo.convolution forward %scaled, %w strides [1, 1] padding [1, 1] dilations [1, 1] : (!x, !w) -> !x
  %z = oslo.map "nchw->nchw" math.sin(%y) : (!x) -> !x
  oslo.loss %z : !x
}

// -----

// Periodic padding is never built: the halos just wrap around, with no mask.
// CHECK-LABEL: @graph
// CHECK: %[[BELOW:.*]] = oslo.collective permute {{.*}} from [1, 2, 0] {{.*}} (tensor<2x4x1x5xf32>)
// CHECK: %[[ABOVE:.*]] = oslo.collective permute {{.*}} from [2, 0, 1] {{.*}} (tensor<2x4x1x5xf32>)
// CHECK-NEXT: %[[WIDE:.*]] = oslo.concat %[[ABOVE]], %arg0, %[[BELOW]] dim 2
// CHECK-NEXT: oslo.convolution forward %[[WIDE]]
!x = tensor<2x4x12x5xf32>
!row = tensor<2x4x1x5xf32>
!wrapped = tensor<2x4x14x5xf32>
!w = tensor<4x4x3x3xf32>
oslo.model @periodic version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : !w
  %first = oslo.slice %x dim 2 from 0 : (!x) -> !row
  %last = oslo.slice %x dim 2 from 11 : (!x) -> !row
  %wrapped = oslo.concat %last, %x, %first dim 2 : (!row, !x, !row) -> !wrapped
  %y = oslo.convolution forward %wrapped, %w strides [1, 1] padding [0, 1] dilations [1, 1] : (!wrapped, !w) -> !x
  oslo.loss %y : !x
}

// -----

// Two windows of stride 3 cover 6 rows, and a tile has 4. So each rank starts at
// another place in its tile, and the last has no window at all.
// CHECK-LABEL: @graph
// CHECK: oslo.collective permute {{.*}} from [1, 2, 0] {{.*}} (tensor<2x4x4x5xf32>)
// CHECK: oslo.constant {{.*}} dense<[0, 1, 2, 3, 4, 5, 2, 3, 4, 5, 6, 7, -1, -1, -1, -1, -1, -1]>
// CHECK: oslo.convolution forward {{.*}} (tensor<2x4x6x5xf32>, tensor<4x4x3x1xf32>) -> tensor<2x4x2x5xf32>
!x = tensor<2x4x12x5xf32>
!y = tensor<2x4x4x5xf32>
!w = tensor<4x4x3x1xf32>
oslo.model @strided version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : !w
  %y = oslo.convolution forward %x, %w strides [3, 1] padding [0, 0] dilations [1, 1] : (!x, !w) -> !y
  oslo.loss %y : !y
}

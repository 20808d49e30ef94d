// RUN: oslo-opt %s --split-input-file --oslo-find-composites | FileCheck %s

!full = tensor<4x8xf32>
!row = tensor<4xf32>
!column = tensor<8xf32>

// A sum over its count, a square as a power, and a scale of 1 + w.
// CHECK-LABEL: oslo.model @rms
// CHECK:      %[[X:.*]] = oslo.input
// CHECK:      %[[SCALE:.*]] = oslo.map "b->b"
// CHECK:        arith.addf
// CHECK:      %[[NORM:.*]] = oslo.norm rms %[[X]] scale %[[SCALE]] epsilon 2.500000e-01
// CHECK-NEXT: oslo.loss %[[NORM]]
oslo.model @rms version 1 {
  %x = oslo.input "x" : !full
  %w = oslo.parameter "w" normal(0.0, 0.0) : !column
  %square = oslo.map "ab->ab" (%v = %x) : (!full) -> !full {
    %two = arith.constant 2.0 : f32
    %0 = math.powf %v, %two : f32
    oslo.yield %0 : f32
  }
  %sum = oslo.reduce sum "ab->a" %square : (!full) -> !row
  %root = oslo.map "a->a" (%v = %sum) : (!row) -> !row {
    %count = arith.constant 8.0 : f32
    %epsilon = arith.constant 0.25 : f32
    %0 = arith.divf %v, %count : f32
    %1 = arith.addf %0, %epsilon : f32
    %2 = math.sqrt %1 : f32
    oslo.yield %2 : f32
  }
  %unit = oslo.map "ab,a->ab" arith.divf(%x, %root) : (!full, !row) -> !full
  %y = oslo.map "ab,b->ab" (%u = %unit, %v = %w) : (!full, !column) -> !full {
    %one = arith.constant 1.0 : f32
    %0 = arith.addf %one, %v : f32
    %1 = arith.mulf %0, %u : f32
    oslo.yield %1 : f32
  }
  oslo.loss %y : !full
}

// -----

!full = tensor<4x8xf32>
!row = tensor<4xf32>
!column = tensor<8xf32>

// The variance from two means, and the formula multiplied out, as Keras has it.
// The residual that follows in the same map stays.
// CHECK-LABEL: oslo.model @layer
// CHECK:      %[[X:.*]] = oslo.input
// CHECK-NEXT: %[[W:.*]] = oslo.parameter "w"
// CHECK-NEXT: %[[B:.*]] = oslo.parameter "b"
// CHECK-NEXT: %[[NORM:.*]] = oslo.norm layer %[[X]] scale %[[W]] bias %[[B]] epsilon 2.500000e-01
// CHECK-NEXT: oslo.map "ab,ab->ab" {{.*}}%[[X]], {{.*}}%[[NORM]])
oslo.model @layer version 1 {
  %x = oslo.input "x" : !full
  %w = oslo.parameter "w" normal(1.0, 0.0) : !column
  %b = oslo.parameter "b" normal(0.0, 0.0) : !column
  %mean = oslo.mean "ab->a" %x : (!full) -> !row
  %square = oslo.map "ab,ab->ab" arith.mulf(%x, %x) : (!full, !full) -> !full
  %second = oslo.mean "ab->a" %square : (!full) -> !row
  %gain = oslo.map "a,a,b->ab" (%m = %mean, %s = %second, %v = %w) : (!row, !row, !column) -> !full {
    %zero = arith.constant 0.0 : f32
    %epsilon = arith.constant 0.25 : f32
    %0 = arith.mulf %m, %m : f32
    %1 = arith.subf %s, %0 : f32
    %2 = arith.maximumf %zero, %1 : f32
    %3 = arith.addf %2, %epsilon : f32
    %4 = math.rsqrt %3 : f32
    %5 = arith.mulf %4, %v : f32
    oslo.yield %5 : f32
  }
  %y = oslo.map "ab,ab,a,b->ab" (%u = %x, %g = %gain, %m = %mean, %v = %b) : (!full, !full, !row, !column) -> !full {
    %0 = arith.mulf %m, %g : f32
    %1 = arith.subf %v, %0 : f32
    %2 = arith.mulf %u, %g : f32
    %3 = arith.addf %2, %1 : f32
    %4 = arith.addf %u, %3 : f32
    oslo.yield %4 : f32
  }
  oslo.loss %y : !full
}

// -----

!full = tensor<4x8xf32>
!row = tensor<4xf32>
!column = tensor<8xf32>

// Statistics over the samples, and those without a gradient, make no norm.
// CHECK-LABEL: oslo.model @no_norms
// CHECK-NOT: oslo.norm
oslo.model @no_norms version 1 {
  %unused = oslo.input "unused" : !row
  %x = oslo.parameter "x" normal(0.0, 1.0) : !full
  %square = oslo.map "ab,ab->ab" arith.mulf(%x, %x) : (!full, !full) -> !full
  %across = oslo.mean "ab->b" %square : (!full) -> !column
  %along = oslo.mean "ab->a" %square : (!full) -> !row
  %stopped = oslo.stop_gradient %along : (!row) -> !row
  %y = oslo.map "ab,b,a->ab" (%u = %x, %c = %across, %r = %stopped) : (!full, !column, !row) -> !full {
    %0 = math.rsqrt %c : f32
    %1 = arith.mulf %u, %0 : f32
    %2 = math.rsqrt %r : f32
    %3 = arith.mulf %u, %2 : f32
    %4 = arith.addf %1, %3 : f32
    oslo.yield %4 : f32
  }
  oslo.loss %y : !full
}

// -----

!full = tensor<4x8xf32>
!row = tensor<4xf32>
!cube = tensor<4x8x8xf32>

// CHECK-LABEL: oslo.model @softmax
// CHECK:      %[[X:.*]] = oslo.parameter
// CHECK-NEXT: %[[T:.*]] = oslo.map "abc->acb" ({{.*}} = %[[X]])
// CHECK:      %[[P:.*]] = oslo.softmax %[[T]]
// CHECK-NEXT: oslo.map "acb->abc" ({{.*}} = %[[P]])
oslo.model @softmax version 1 {
  %unused = oslo.input "unused" : !row
  %x = oslo.parameter "x" normal(0.0, 1.0) : !cube
  %max = oslo.reduce max "abc->ac" %x : (!cube) -> !full
  %stopped = oslo.stop_gradient %max : (!full) -> !full
  %shifted = oslo.map "abc,ac->abc" arith.subf(%x, %stopped) : (!cube, !full) -> !cube
  %power = oslo.map "abc->abc" math.exp(%shifted) : (!cube) -> !cube
  %sum = oslo.reduce sum "abc->ac" %power : (!cube) -> !full
  %y = oslo.map "abc,ac->abc" arith.divf(%power, %sum) : (!cube, !full) -> !cube
  oslo.loss %y : !cube
}

// -----

!full = tensor<4x8xf32>
!row = tensor<4xf32>
!cube = tensor<4x8x8xf32>

// The sums of the rows divide the columns.
// CHECK-LABEL: oslo.model @no_softmax
// CHECK-NOT: oslo.softmax
oslo.model @no_softmax version 1 {
  %unused = oslo.input "unused" : !row
  %x = oslo.parameter "x" normal(0.0, 1.0) : !cube
  %power = oslo.map "abc->abc" math.exp(%x) : (!cube) -> !cube
  %sum = oslo.reduce sum "abc->ab" %power : (!cube) -> !full
  %y = oslo.map "abc,ac->abc" arith.divf(%power, %sum) : (!cube, !full) -> !cube
  oslo.loss %y : !cube
}

// -----

!full = tensor<4x8xf32>
!row = tensor<4xf32>
!labels = tensor<4xi32>

// By a gather from log-softmax, and by a one-hot product with the logits.
// CHECK-LABEL: oslo.model @cross_entropy
// CHECK:     %[[Y:.*]] = oslo.input "y"
// CHECK:     %[[X:.*]] = oslo.parameter
// CHECK-NOT: oslo.reduce
// CHECK:     oslo.cross_entropy %[[X]], %[[Y]]
// CHECK-NOT: oslo.reduce
// CHECK:     oslo.cross_entropy %[[X]],
oslo.model @cross_entropy version 1 {
  %x = oslo.parameter "x" normal(0.0, 1.0) : !full
  %y = oslo.input "y" : !labels
  %max = oslo.reduce max "ab->a" %x : (!full) -> !row
  %shifted = oslo.map "ab,a->ab" arith.subf(%x, %max) : (!full, !row) -> !full
  %power = oslo.map "ab->ab" math.exp(%shifted) : (!full) -> !full
  %sum = oslo.reduce sum "ab->a" %power : (!full) -> !row
  %log = oslo.map "a->a" math.log(%sum) : (!row) -> !row
  %logs = oslo.map "ab,a->ab" arith.subf(%shifted, %log) : (!full, !row) -> !full
  %first = oslo.gather %logs[%y] dim 1 batch 1 : (!full, !labels) -> !row

  %classes = oslo.iota : tensor<8xi32>
  %hot = oslo.map "ab,a,b->ab" (%v = %x, %l = %y, %c = %classes) : (!full, !labels, tensor<8xi32>) -> !full {
    %0 = arith.cmpi eq, %l, %c : i32
    %1 = arith.uitofp %0 : i1 to f32
    %2 = arith.mulf %1, %v : f32
    oslo.yield %2 : f32
  }
  %picked = oslo.reduce sum "ab->a" %hot : (!full) -> !row
  %normalizer = oslo.map "a,a->a" arith.addf(%log, %max) : (!row, !row) -> !row
  %second = oslo.map "a,a->a" arith.subf(%normalizer, %picked) : (!row, !row) -> !row
  %both = oslo.map "a,a->a" arith.subf(%second, %first) : (!row, !row) -> !row
  oslo.loss %both : !row
}

// RUN: oslo-opt %s --split-input-file --verify-diagnostics --oslo-segment | FileCheck %s

// An update goes with the op that gives its value, so no edge carries that.
// CHECK: oslo.segment @first
// CHECK: oslo.update
// CHECK: oslo.segment @loss
// CHECK-NOT: oslo.update
// CHECK: oslo.call @first({{.*}} -> tensor<8x4xf32>
!x = tensor<8x4xf32>
!w = tensor<4x4xf32>
!v = tensor<4xf32>
oslo.model @late version 1 {
  %x = oslo.input "x" : !x
  %w0 = oslo.parameter "first" normal(0.0, 0.5) : !w
  %w1 = oslo.parameter "second" normal(0.0, 0.5) : !w
  %a = oslo.contract "bd,df->bf" %x, %w0 : (!x, !w) -> !x
  %t = oslo.map "bf->bf" math.tanh(%a) : (!x) -> !x
  %b = oslo.contract "bd,df->bf" %t, %w1 : (!x, !w) -> !x
  %seen = oslo.parameter "seen" buffer normal(0.0, 0.0) : !v
  %sums = oslo.reduce sum "bf->f" %a : (!x) -> !v
  oslo.update %seen to %sums : !v
  oslo.loss %b : !x
}

// -----

!x = tensor<8xf32>
oslo.model @still version 1 {
  %w = oslo.parameter "w" frozen normal(0.0, 0.5) : !x
  %x = oslo.input "x" : !x
  %y = oslo.map "b,b->b" arith.mulf(%x, %w) : (!x, !x) -> !x
  // expected-error @+1 {{no gradient flows from the loss to a trained parameter}}
  oslo.loss %y : !x
}

// -----

!x = tensor<8xf32>
oslo.model @trained version 1 {
  %w = oslo.parameter "w" normal(0.0, 0.5) : !x
  %x = oslo.input "x" : !x
  // expected-error @+1 {{wanted an oslo.parameter that is marked as a buffer}}
  oslo.update %w to %x : !x
  oslo.loss %x : !x
}

// -----

!x = tensor<8xf32>
oslo.model @twice version 1 {
  %w = oslo.parameter "w" buffer normal(0.0, 0.5) : !x
  %x = oslo.input "x" : !x
  // expected-error @+1 {{is one of several for its buffer, wanted one}}
  oslo.update %w to %x : !x
  oslo.update %w to %x : !x
  oslo.loss %x : !x
}

// -----

!x = tensor<8xbf16>
oslo.model @narrow version 1 {
  // expected-error @+1 {{is a buffer of 'bf16', wanted f32}}
  %w = oslo.parameter "w" buffer normal(0.0, 0.5) : !x
  oslo.loss %w : !x
}

// -----

!x = tensor<8xf32>
oslo.model @counted version 1 {
  // expected-error @+1 {{is an integer, which only a frozen parameter or a buffer can be}}
  %w = oslo.parameter "w" integer normal(0.0, 0.5) : !x
  oslo.loss %w : !x
}

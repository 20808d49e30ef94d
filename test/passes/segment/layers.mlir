// RUN: oslo-opt %s --oslo-segment | FileCheck %s

// Under a post-norm, only two tensors cross after the queries and before the
// output. Still no cut parts products that stand side by side, and a table that
// both layers read moves none.
// CHECK:      oslo.call @embed(
// CHECK-NEXT: oslo.call @first(
// CHECK-NEXT: oslo.call @second(
// CHECK-NEXT: oslo.call @loss(
!x = tensor<4x8xf32>
!w = tensor<8x8xf32>
!v = tensor<8xf32>
oslo.model @post_norm version 1 {
  %x = oslo.input "x" : !x
  %embed = oslo.parameter "embed.weight" normal(0.0, 1.0) : !w
  %head = oslo.parameter "head.weight" normal(0.0, 1.0) : !w
  %slopes = oslo.parameter "slopes" normal(0.0, 1.0) : !v
  %q1 = oslo.parameter "first.q" normal(0.0, 1.0) : !w
  %k1 = oslo.parameter "first.k" normal(0.0, 1.0) : !w
  %o1 = oslo.parameter "first.o" normal(0.0, 1.0) : !w
  %q2 = oslo.parameter "second.q" normal(0.0, 1.0) : !w
  %k2 = oslo.parameter "second.k" normal(0.0, 1.0) : !w
  %o2 = oslo.parameter "second.o" normal(0.0, 1.0) : !w
  %h0 = oslo.contract "bi,io->bo" %x, %embed : (!x, !w) -> !x

  %0 = oslo.contract "bi,io->bo" %h0, %q1 : (!x, !w) -> !x
  %1 = oslo.contract "bi,io->bo" %h0, %k1 : (!x, !w) -> !x
  %table = oslo.map "o->o" math.exp(%slopes) : (!v) -> !v
  %2 = oslo.map "bo,bo->bo" arith.mulf(%0, %1) : (!x, !x) -> !x
  %3 = oslo.map "bo,o->bo" arith.addf(%2, %table) : (!x, !v) -> !x
  %4 = oslo.contract "bi,io->bo" %3, %o1 : (!x, !w) -> !x
  %h1 = oslo.map "bo,bo->bo" arith.addf(%h0, %4) : (!x, !x) -> !x

  %5 = oslo.contract "bi,io->bo" %h1, %q2 : (!x, !w) -> !x
  %6 = oslo.contract "bi,io->bo" %h1, %k2 : (!x, !w) -> !x
  %7 = oslo.map "bo,bo->bo" arith.mulf(%5, %6) : (!x, !x) -> !x
  %8 = oslo.map "bo,o->bo" arith.addf(%7, %table) : (!x, !v) -> !x
  %9 = oslo.contract "bi,io->bo" %8, %o2 : (!x, !w) -> !x
  %h2 = oslo.map "bo,bo->bo" arith.addf(%h1, %9) : (!x, !x) -> !x

  %out = oslo.contract "bi,io->bo" %h2, %head : (!x, !w) -> !x
  oslo.loss %out : !x
}

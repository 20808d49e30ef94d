// RUN: oslo-opt %s --oslo-trim-spectra --oslo-show-factors -split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=oslo.fourier --implicit-check-not=oslo.concat

// A Fourier layer keeps 3 + 3 of 16 rows and 4 of 11 columns, and writes them
// into zeros. No transform computes or reads another mode.
// CHECK-LABEL: @layer
// CHECK: %[[W:.*]] = oslo.fourier real {{.*}} -> tensor<2x16x4x2xf32>
// CHECK: %[[LOW:.*]] = oslo.fourier %[[W]] dim 1 length 16 scale {{[^ ]*}} : {{.*}} -> tensor<2x3x4x2xf32>
// CHECK: %[[HIGH:.*]] = oslo.fourier %[[W]] dim 1 length 16 scale {{[^ ]*}} from 13 : {{.*}} -> tensor<2x3x4x2xf32>
// CHECK: oslo.fourier inverse %[[LOW]] dim 1 length 16
// CHECK: oslo.fourier inverse %[[HIGH]] dim 1 from 13 length 16
// CHECK: oslo.fourier inverse half {{.*}} (tensor<2x16x4x2xf32>) -> tensor<2x16x20xf32>
!field = tensor<2x16x20xf32>
!all = tensor<2x16x11x2xf32>
!rows = tensor<2x3x11x2xf32>
!kept = tensor<2x3x4x2xf32>
oslo.model @layer version 1 {
  %x = oslo.input "x" : !field
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<20xf32>
  %y = oslo.map "bhw,w->bhw" arith.mulf(%x, %w) : (!field, tensor<20xf32>) -> !field
  %half = oslo.fourier real %y dim 2 length 20 scale 1.0 : (!field) -> !all
  %all = oslo.fourier %half dim 1 length 16 scale 1.0 : (!all) -> !all
  %top = oslo.slice %all dim 1 from 0 : (!all) -> !rows
  %low = oslo.slice %top dim 2 from 0 : (!rows) -> !kept
  %bottom = oslo.slice %all dim 1 from 13 : (!all) -> !rows
  %high = oslo.slice %bottom dim 2 from 0 : (!rows) -> !kept

  %first = oslo.pad %low dim 2 at 0 : (!kept) -> !rows
  %second = oslo.pad %high dim 2 at 0 : (!kept) -> !rows
  %upper = oslo.pad %first dim 1 at 0 : (!rows) -> tensor<2x13x11x2xf32>
  %mixed = oslo.concat %upper, %second dim 1 : (tensor<2x13x11x2xf32>, !rows) -> !all
  %columns = oslo.fourier inverse %mixed dim 1 length 16 scale 1.0 : (!all) -> !all
  %back = oslo.fourier inverse half %columns dim 2 length 20 scale 1.0 real : (!all) -> !field
  oslo.loss %back : !field
}

// -----

// The real part alone is half the work.
// CHECK-LABEL: @real_part
// CHECK: oslo.fourier real {{.*}} real : (tensor<2x8xf32>) -> tensor<2x8xf32>
!t = tensor<2x8xf32>
oslo.model @real_part version 1 {
  %x = oslo.input "x" : !t
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<8xf32>
  %y = oslo.map "bn,n->bn" arith.mulf(%x, %w) : (!t, tensor<8xf32>) -> !t
  %all = oslo.fourier real %y dim 1 length 8 scale 1.0 : (!t) -> tensor<2x8x2xf32>
  %real = oslo.slice %all dim 2 from 0 : (tensor<2x8x2xf32>) -> tensor<2x8x1xf32>
  oslo.loss %real : tensor<2x8x1xf32>
}

// -----

// Slices that overlap would repeat work.
// CHECK-LABEL: @overlap
// CHECK: oslo.fourier real {{.*}} -> tensor<2x8x2xf32>
!t = tensor<2x8xf32>
!most = tensor<2x7x2xf32>
oslo.model @overlap version 1 {
  %x = oslo.input "x" : !t
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<8xf32>
  %y = oslo.map "bn,n->bn" arith.mulf(%x, %w) : (!t, tensor<8xf32>) -> !t
  %all = oslo.fourier real %y dim 1 length 8 scale 1.0 : (!t) -> tensor<2x8x2xf32>
  %early = oslo.slice %all dim 1 from 0 : (tensor<2x8x2xf32>) -> !most
  %late = oslo.slice %all dim 1 from 1 : (tensor<2x8x2xf32>) -> !most
  %step = oslo.map "bnp,bnp->bnp" arith.subf(%late, %early) : (!most, !most) -> !most
  oslo.loss %step : !most
}

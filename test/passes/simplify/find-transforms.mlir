// RUN: seq -s, -f %%.1f 4096 | sed 's|.*|s/VALUES/&/|' > %t
// RUN: seq -s, -f %%.1f 262144 | sed 's|.*|s/TERRAIN/&/|' >> %t
// RUN: sed -f %t %s | oslo-opt -split-input-file \
// RUN:   --oslo-find-transforms --oslo-set-precision=element=bf16 | FileCheck %s

// CHECK: %[[TABLE:.*]] = oslo.parameter "oslo.table.0" buffer {{.*}}oslo.values = dense<
!t = tensor<4x64xf32>
!table = tensor<64x64xf32>
oslo.model @tables version 1 {
  %x = oslo.input "x" : !t
  %flat = oslo.constant dense<[VALUES]> : tensor<4096xf32>
  %table = oslo.reshape %flat : (tensor<4096xf32>) -> !table
  %w = oslo.parameter "w" normal(0.0, 1.0) : !table
  %mix = oslo.parameter "mix" normal(0.0, 1.0) : tensor<64xf32>
  // CHECK: %[[SQUARE:.*]] = oslo.reshape %[[TABLE]]
  // CHECK: oslo.parameter "w" {{.*}}xbf16>
  // CHECK: oslo.parameter "mix" {{.*}}xf32>

  // CHECK: %[[Y:.*]] = oslo.contract {{.*}} -> tensor<4x64xbf16>
  %y = oslo.contract "bi,ik->bk" %x, %w : (!t, !table) -> !t
  // The spectrum stays f32, and so does the weight that only it meets.
  // CHECK: oslo.transform "bk,lk->bl" %[[Y]], %[[SQUARE]] along "kl" {{.*}} -> tensor<4x64xf32>
  // CHECK: oslo.map {{.*}} -> tensor<4x64xf32>
  %spectrum = oslo.contract "lk,bk->bl" %table, %y : (!table, !t) -> !t
  %mixed = oslo.map "bl,l->bl" arith.mulf(%spectrum, %mix) : (!t, tensor<64xf32>) -> !t

  // It shrinks by far.
  // CHECK: oslo.contract "bl,lr->br"
  %regions = oslo.parameter "regions" buffer normal(0.0, 1.0) : tensor<64x3xf32>
  %few = oslo.contract "bl,lr->br" %mixed, %regions : (!t, tensor<64x3xf32>) -> tensor<4x3xf32>
  // It mixes the samples.
  // CHECK: oslo.contract "br,cb->cr"
  %pairs = oslo.parameter "pairs" buffer normal(0.0, 1.0) : tensor<4x4xf32>
  %terms = oslo.contract "br,cb->cr" %few, %pairs : (tensor<4x3xf32>, tensor<4x4xf32>) -> tensor<4x3xf32>
  oslo.loss %terms : tensor<4x3xf32>
}

// -----

// A large constant needs no product to become a table, unless inputs index it.
// CHECK-LABEL: @fields
// CHECK: oslo.parameter "oslo.table.0" buffer
// CHECK: oslo.constant
!map = tensor<262144xf32>
!t = tensor<2x262144xf32>
oslo.model @fields version 1 {
  %places = oslo.input "places" : tensor<2x262144xi32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : !map
  %added = oslo.constant dense<[TERRAIN]> : !map
  %indexed = oslo.constant dense<[TERRAIN]> : !map
  %x = oslo.gather %indexed[%places] dim 0 : (!map, tensor<2x262144xi32>) -> !t
  %y = oslo.map "bn,n->bn" arith.mulf(%x, %w) : (!t, !map) -> !t
  %z = oslo.map "bn,n->bn" arith.addf(%y, %added) : (!t, !map) -> !t
  oslo.loss %z : !t
}

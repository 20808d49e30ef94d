// A spherical-harmonic transform and its inverse shard by all-to-all, forward
// and backward, with no other collective. No extent divides evenly.
// DEFINE: %{pins} =
// DEFINE: %{run} = oslo-opt %s --oslo-segment --oslo-autodiff \
// DEFINE:   --oslo-plan="cluster=h100:6 pin=microbatch=1,remat=none,zero=0,%{pins}" --oslo-partition \
// DEFINE:   | FileCheck %s --implicit-check-not=oslo.collective

// REDEFINE: %{pins} = h=2,w=3
// RUN: %{run} --check-prefix=HW
// REDEFINE: %{pins} = h=6
// RUN: %{run} --check-prefix=H

// The table is split by order, and the weight by degree and order.
// HW: func.func @graph(
// HW-SAME: tensor<5x13x15xf32> {oslo.layout = #oslo.layout<[{w}, {}, {}]>
// HW-SAME: tensor<7x5xf32> {oslo.layout = #oslo.layout<[{h}, {w}]>
// Channels for longitudes, and back for orders.
// HW: oslo.collective all_to_all {{.*}} over <{w}> {{.*}} -> tensor<3x1x4x8x10xf32>
// HW: oslo.contract {{.*}} -> tensor<1x4x8x13x2xf32>
// HW: oslo.collective all_to_all {{.*}} over <{w}> {{.*}} -> tensor<3x1x4x8x5x2xf32>
// Channels for latitudes, and back for degrees.
// HW: oslo.collective all_to_all {{.*}} over <{h}> {{.*}} -> tensor<2x1x6x8x5x2xf32>
// HW: oslo.contract {{.*}} -> tensor<1x6x13x5x2xf32>
// HW: oslo.collective all_to_all {{.*}} over <{h}> {{.*}} -> tensor<2x1x6x7x5x2xf32>
// HW: oslo.slice {{.*}}oslo.name = "spectrum"{{.*}} -> tensor<1x11x7x5x2xf32>
// The inverse, and then the gradients of both.
// HW-COUNT-2: oslo.collective all_to_all {{.*}} over <{h}>
// HW-COUNT-4: oslo.collective all_to_all {{.*}} over <{w}>
// HW-COUNT-4: oslo.collective all_to_all {{.*}} over <{h}>
// HW-COUNT-2: oslo.collective all_to_all {{.*}} over <{w}>

// Nothing changes the table, so it has no sums beside it.
// HW: oslo.parameter "legendre" frozen

// With longitudes whole, the table is split over h, and the orders are traded.
// H: func.func @graph(
// H-SAME: tensor<3x13x15xf32> {oslo.layout = #oslo.layout<[{h}, {}, {}]>
// H-SAME: tensor<3x13xf32> {oslo.layout = #oslo.layout<[{h}, {}]>
// H-COUNT-8: oslo.collective all_to_all {{.*}} over <{h}>

!field = tensor<1x11x15x28xf32>
!rings = tensor<1x11x15x13x2xf32>
!spectrum = tensor<1x11x13x13x2xf32>
!table = tensor<13x13x15xf32>
oslo.model @sphere version 1 {
  %x = oslo.input "x" : !field
  %scale = oslo.parameter "scale" normal(1.0, 0.1) : tensor<11xf32>
  %legendre = oslo.parameter "legendre" buffer normal(0.0, 0.1) : !table
  %gain = oslo.parameter "gain" normal(1.0, 0.1) : tensor<13x13xf32>
  %y = oslo.map "bckn,c->bckn" arith.mulf(%x, %scale) : (!field, tensor<11xf32>) -> !field

  %rings = oslo.fourier real %y dim 3 length 28 scale 1.0 : (!field) -> !rings
  %spectrum = oslo.transform "bckmp,mlk->bclmp" %rings, %legendre along "kl" {oslo.name = "spectrum"}
      : (!rings, !table) -> !spectrum
  %filtered = oslo.map "bclmp,lm->bclmp" arith.mulf(%spectrum, %gain)
      : (!spectrum, tensor<13x13xf32>) -> !spectrum
  %back = oslo.transform "bclmp,mlk->bckmp" %filtered, %legendre along "lk"
      : (!spectrum, !table) -> !rings
  %z = oslo.fourier inverse half %back dim 3 length 28 scale 1.0 real : (!rings) -> !field

  %terms = oslo.map "bckn,bckn->bckn" arith.mulf(%z, %x) : (!field, !field) -> !field
  oslo.loss %terms : !field
}

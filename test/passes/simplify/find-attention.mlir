// RUN: sed 's/SEES/cmpi slt, %%gap, %%three/; s/FILL/0xFF800000/' %s | oslo-opt --oslo-find-attention | FileCheck %s --check-prefixes=CHECK,BAND
// RUN: sed 's/SEES/cmpi ne, %%gap, %%three/; s/FILL/0xFF800000/' %s | oslo-opt --oslo-find-attention | FileCheck %s --check-prefixes=CHECK,OTHER
// RUN: sed 's/SEES/cmpi slt, %%gap, %%three/; s/FILL/-1.0e9/' %s | oslo-opt --oslo-find-attention | FileCheck %s --check-prefix=FINITE

// A query whose window holds only padding then averages the values.
// FINITE: oslo.softmax

// Two heads share each key head. A mask of positions that is no band is a bias.
// CHECK: %[[PRESENT:.*]] = oslo.input "present"
// CHECK: %[[KEYS:.*]] = oslo.random_keys site 7 : tensor<4x6x3x2xi32>
// BAND:  oslo.attention causal window 3 %{{.*}} mask %[[PRESENT]] scale 2.5{{0*}}e-01
// OTHER: oslo.attention %{{.*}} mask %[[PRESENT]] bias %{{.*}} along "qk" scale 2.5{{0*}}e-01
// CHECK-SAME: dropout 5.0{{0*}}e-01 keys %[[KEYS]]
// CHECK-NOT: oslo.softmax
!scores = tensor<4x3x2x6x6xf32>
!queries = tensor<4x6x3x2x8xf32>
!keys = tensor<4x6x3x8xf32>
oslo.model @grouped version 1 {
  %x = oslo.input "x" : !keys
  %present = oslo.input "present" below 2 : tensor<4x6xi32>
  %w = oslo.parameter "w" normal(0.0, 0.1) : tensor<2x8xf32>
  %q = oslo.map "bshd,gd->bshgd" arith.mulf(%x, %w) : (!keys, tensor<2x8xf32>) -> !queries
  %i = oslo.iota : tensor<6xi32>
  %mask = oslo.map "q,k,bk->bqk" (%row = %i, %column = %i, %there = %present)
      : (tensor<6xi32>, tensor<6xi32>, tensor<4x6xi32>) -> tensor<4x6x6xf32> {
    %zero = arith.constant 0 : i32
    %three = arith.constant 3 : i32
    %gap = arith.subi %row, %column : i32
    %earlier = arith.cmpi sle, %column, %row : i32
    %near = arith.SEES : i32
    %real = arith.cmpi ne, %there, %zero : i32
    %both = arith.andi %earlier, %near : i1
    %all = arith.andi %both, %real : i1
    %nothing = arith.constant 0.0 : f32
    %hidden = arith.constant FILL : f32
    %added = arith.select %all, %nothing, %hidden : f32
    oslo.yield %added : f32
  }
  %products = oslo.contract "bqhgd,bkhd->bhgqk" %q, %x : (!queries, !keys) -> !scores
  %scores = oslo.map "bhgqk,bqk->bhgqk" (%p = %products, %m = %mask) : (!scores, tensor<4x6x6xf32>) -> !scores {
    %four = arith.constant 4.0 : f32
    %scaled = arith.divf %p, %four : f32
    %sum = arith.addf %scaled, %m : f32
    oslo.yield %sum : f32
  }
  %weights = oslo.softmax %scores : (!scores) -> !scores
  %kept = oslo.dropout %weights rate 0.5 site 7 : (!scores) -> !scores
  %context = oslo.contract "bhgqk,bkhd->bqhgd" %kept, %x : (!scores, !keys) -> !queries
  oslo.loss %context : !queries
}

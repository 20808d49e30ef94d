// A graph is split over its edges, though it has more nodes. Nodes stay whole, so their sums are partial.
// RUN: oslo-opt %s --oslo-segment --oslo-autodiff --oslo-plan="cluster=local:3 pin=cp=3,remat=none" \
// RUN:   --oslo-partition --oslo-split | FileCheck %s --implicit-check-not=oslo.collective
// RUN: not oslo plan %examples/mlp.mlir --cluster local:2 --pin cp=2 2>&1 | FileCheck %s --check-prefix=NONE

// CHECK: oslo.gather {{.*}} -> tensor<2x4x8xf32>
// CHECK: %[[SUMS:.*]] = oslo.scatter_add {{.*}} -> tensor<2x16x8xf32>
// CHECK: oslo.collective all_reduce %[[SUMS]] over <{cp}>
// CHECK: oslo.input "e" layout <[{}, {cp}, {}]>

// NONE: cp splits a sequence or the edges of a graph, but {{.*}}; drop cp
!nodes = tensor<2x16x8xf32>
!edges = tensor<2x10x8xf32>
!index = tensor<2x10xi32>
!weight = tensor<8x8xf32>
oslo.model @messages version 1 {
  %x = oslo.input "x" : !nodes
  %e = oslo.input "e" : !edges
  %source = oslo.input "source" below 16 : !index
  %target = oslo.input "target" below 16 : !index
  %u = oslo.parameter "u" normal(0.0, 0.3) : !weight
  %v = oslo.parameter "v" normal(0.0, 0.3) : !weight
  %sent = oslo.gather %x[%source] dim 1 batch 1 : (!nodes, !index) -> !edges
  %both = oslo.map "bed,bed->bed" arith.addf(%sent, %e) : (!edges, !edges) -> !edges
  %messages = oslo.contract "bed,df->bef" %both, %u : (!edges, !weight) -> !edges
  %received = oslo.scatter_add %messages at %target dim 1 batch 1 : (!edges, !index) -> !nodes
  %active = oslo.map "bnd->bnd" math.tanh(%received) : (!nodes) -> !nodes
  %terms = oslo.contract "bnd,df->bnf" %active, %v : (!nodes, !weight) -> !nodes
  oslo.loss %terms : !nodes
}

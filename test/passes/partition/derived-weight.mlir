// RUN: oslo-opt %s --oslo-segment --oslo-autodiff \
// RUN:   --oslo-plan="cluster=local:2 pin=dp=2,microbatch=1" --oslo-partition | FileCheck %s

// The gradient of a weight that is computed from a parameter is a partial sum
// over the samples, and stays one on its way back to the parameter.
// CHECK: @graph({{.*}} sum {dp, mb}>, oslo.port = #oslo.port<parameter_grad
// CHECK-NOT: oslo.collective
!x = tensor<4x8xf32>
!w = tensor<8x8xf32>
oslo.model @positive version 1 {
  %x = oslo.input "x" : !x
  %log = oslo.parameter "log" normal(0.0, 1.0) : !w
  %w = oslo.map "io->io" math.exp(%log) : (!w) -> !w
  %y = oslo.contract "bi,io->bo" %x, %w : (!x, !w) -> !x
  oslo.loss %y : !x
}

// DEFINE: %{plan} = oslo-opt %s --oslo-segment --oslo-autodiff --oslo-plan
// RUN: %{plan}="cluster=local:3 pin=dp=3" --oslo-partition | FileCheck %s
// RUN: not %{plan}="cluster=local:1 pin=microbatch=2" 2>&1 | FileCheck %s --check-prefix=COUPLED

// Ten samples on three ranks are padded to four each. The padding is replaced
// by a select before the sum over the batch, which this model needs whole.
// CHECK: @graph({{.*}} tensor<4x8xf32> {oslo.layout = #oslo.layout<[{dp}, {}]>
// CHECK-SAME: tensor<8x8xf32> {oslo.layout = #oslo.layout<[{}, {}] sum {dp}>, oslo.port = #oslo.port<parameter_grad
// CHECK: oslo.setting dp
// CHECK: arith.select
// CHECK: oslo.reduce sum "bo->o"
// CHECK: oslo.collective all_reduce {{.*}} over <{dp}> : (tensor<8xf32>)

// COUPLED: oslo.map on line [[@LINE+7]] needs all samples of the batch at once, which rules out micro-batches; drop microbatch=2
!x = tensor<10x8xf32>
oslo.model @centered version 1 {
  %x = oslo.input "x" : !x
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<8x8xf32>
  %y = oslo.contract "bi,io->bo" %x, %w : (!x, tensor<8x8xf32>) -> !x
  %total = oslo.reduce sum "bo->o" %y : (!x) -> tensor<8xf32>
  %scaled = oslo.map "bo,o->bo" arith.mulf(%y, %total) : (!x, tensor<8xf32>) -> !x
  oslo.loss %scaled : !x
}

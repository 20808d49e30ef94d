// DEFINE: %{step} = oslo-opt %examples/experts.mlir --oslo-balance-experts --oslo-segment --oslo-autodiff
// RUN: %{step} --oslo-plan='cluster=local:2 pin=dp=2,microbatch=2' --oslo-partition --oslo-split \
// RUN:   | FileCheck %s
// RUN: %{step} --oslo-plan='cluster=local:2 pin=dp=2,microbatch=4' --oslo-partition \
// RUN:   | FileCheck %s --check-prefix=AT-ONCE
// RUN: %{step} --oslo-plan='cluster=local:2 pin=dp=2,microbatch=2 ghost-batch' --oslo-partition \
// RUN:   | FileCheck %s --check-prefix=AT-ONCE

// Forward passes add to the tally, and backward passes read it for the loss.
// CHECK-DAG: schedule gpipe
// CHECK-DAG: func.func @forward({{.*}}) -> (tensor<4xf32> {oslo.layout = #oslo.layout<[{}] sum {dp, mb}>, oslo.port = #oslo.port<count 0>}
// CHECK-DAG: func.func @input_grads({{.*}}tensor<4xf32> {oslo.layout = #oslo.layout<[{}]>, oslo.port = #oslo.port<count 0>}{{.*}}) -> ({{.*}}#oslo.port<loss 0>

// AT-ONCE-NOT: #oslo.port<count 0>
// AT-ONCE: oslo.collective all_reduce %{{.*}} over <{dp}> : (tensor<4xf32>)

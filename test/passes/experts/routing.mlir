// RUN: oslo-opt %examples/experts.mlir --oslo-limit-experts=capacity-factor=0.5 \
// RUN:     --oslo-limit-experts=capacity-factor=1.2 --oslo-balance-experts --oslo-log-routing \
// RUN:   | oslo-opt | FileCheck %s
// RUN: oslo-opt %examples/experts.mlir --oslo-limit-experts=capacity-factor=1 \
// RUN:     --oslo-limit-experts=capacity-factor=2 | FileCheck %s --check-prefix=ROOMY

// The gates, the balance loss and the load see the choices before any drop.
// CHECK: %[[WISHES:.*]] = oslo.top_k
// CHECK: oslo.scatter_add %{{.*}} at %[[WISHES]] dim 1 batch 1
// CHECK: oslo.gather %{{.*}}[%[[WISHES]]]
// CHECK: %[[KEPT:.*]] = oslo.drop_overflow %[[WISHES]] experts 4 capacity 10
// CHECK: oslo.scatter_add %{{.*}} at %[[WISHES]] dim 1 batch 1
// CHECK: %[[LOAD:.*]] = oslo.parameter {{.*}} buffer {{.*}} {oslo.log_max = "expert_load"}
// CHECK: oslo.update %[[LOAD]] to %{{.*}} : tensor<4xf32>, tensor<8x4xf32>
// CHECK: %[[DROPS:.*]] = oslo.parameter {{.*}} buffer {{.*}} {oslo.log_sum = "expert_drops"}
// CHECK: oslo.update %[[DROPS]] to %{{.*}} : tensor<f32>, tensor<8xf32>
// CHECK: oslo.route %[[KEPT]] experts 4 capacity 10
// CHECK: oslo.count %{{.*}} : (tensor<8x4xf32>) -> tensor<4xf32>
// CHECK: oslo.loss {{.*}} : tensor<8x16xf32>, tensor<8xf32>, tensor<8x16xf32>, tensor<8xf32>

// An expert with room for every token needs no bound.
// ROOMY-NOT: oslo.drop_overflow
// ROOMY: oslo.route %{{.*}} experts 4 :

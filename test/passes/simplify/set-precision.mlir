// RUN: oslo-opt %s --oslo-set-precision=element=f16 | FileCheck %s
// RUN: not oslo-opt %s --oslo-set-precision=element=f8 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: unknown element 'f8', wanted f32, bf16 or f16
!x = tensor<6x8xf32>
!w = tensor<8x8xf32>
!c = tensor<8xf32>
oslo.model @precision version 1 {
  // CHECK: %[[X:.*]] = oslo.input "x" : tensor<6x8xf32>
  // CHECK: oslo.map "ab->ab" ({{.*}} = %[[X]]) : (tensor<6x8xf32>) -> tensor<6x8xf16>
  %x = oslo.input "x" : !x
  %seen = oslo.input "seen" : tensor<6x8xi1>
  // CHECK: oslo.parameter "w" {{.*}} : tensor<8x8xf16>
  // CHECK: oslo.parameter "running" buffer {{.*}} : tensor<8xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : !w
  %running = oslo.parameter "running" buffer normal(0.0, 0.0) : !c
  // CHECK: oslo.contract {{.*}} -> tensor<6x8xf16>
  %y = oslo.contract "bi,io->bo" %x, %w : (!x, !w) -> !x

  // Statistics are wide, and so is what only they read.
  // CHECK: arith.mulf{{.*}} -> tensor<6x8xf32>
  // CHECK: oslo.mean {{.*}} -> tensor<8xf32>
  // CHECK: arith.divf{{.*}} -> tensor<6x8xf16>
  %squares = oslo.map "bo,bo->bo" arith.mulf(%y, %y) : (!x, !x) -> !x
  %mean = oslo.mean "bo->o" %squares over_samples : (!x) -> !c
  %normal = oslo.map "bo,o->bo" arith.divf(%y, %mean) : (!x, !c) -> !x
  oslo.update %running to %mean : !c

  // In f16 the mask's value would be minus infinity.
  // CHECK: oslo.softmax {{.*}} -> tensor<6x8xf32>
  %masked = oslo.map "bo,bo->bo" (%score = %normal, %is = %seen) : (!x, tensor<6x8xi1>) -> !x {
    %lowest = arith.constant -3.4e38 : f32
    %chosen = arith.select %is, %score, %lowest : f32
    oslo.yield %chosen : f32
  }
  %shares = oslo.softmax %masked : (!x) -> !x

  // CHECK: oslo.contract {{.*}} : (tensor<6x8xf16>, tensor<8x8xf16>) -> tensor<6x8xf16>
  // CHECK: arith.subf{{.*}} : (tensor<6x8xf16>, tensor<6x8xf32>) -> tensor<6x8xf32>
  %output = oslo.contract "bi,io->bo" %shares, %w : (!x, !w) -> !x
  %errors = oslo.map "bo,bo->bo" arith.subf(%output, %x) : (!x, !x) -> !x
  oslo.loss %errors : !x
}

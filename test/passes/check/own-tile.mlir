// A constant may be read as replicated or as thin. What each rank picks from it at its own positions differs.
// RUN: not oslo-opt %s --exec-allocate --exec-check 2>&1 | FileCheck %s
// RUN: sed 's/oslo.setting cp/arith.constant 1/' %s | oslo-opt --exec-allocate --exec-check -o /dev/null

// CHECK: error: {{.*}} split or partial over cp
!f32 = !exec.buffer<4>
module attributes {oslo.thin_splits = #oslo.axes<{cp}>} {
  exec.program @picks for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1, cp = 2> optimizer sgd {
    exec.kernel @pick {
      %table = oslo.map "->a" () : () -> tensor<2xf32> {
        %one = arith.constant 1.0 : f32
        oslo.yield %one : f32
      }
      %first = oslo.iota : tensor<1xi32>
      %own = oslo.map "a->a" (%i = %first) : (tensor<1xi32>) -> tensor<1xi32> {
        %rank = oslo.setting cp : i32
        %position = arith.addi %i, %rank : i32
        oslo.yield %position : i32
      }
      %picked = oslo.gather %table[%own] dim 0 : (tensor<2xf32>, tensor<1xi32>) -> tensor<1xf32>
      oslo.yield %picked : tensor<1xf32>
    }
    exec.stage 0 {
      %metric = exec.alloc persistent : !f32
      exec.metrics %metric, %metric : !f32, !f32
      exec.launch @pick() -> (%metric) : !f32
    }
  }
}

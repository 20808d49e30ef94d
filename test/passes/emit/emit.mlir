// A program written by hand becomes a binary that trains.
// RUN: rm -rf %t && mkdir %t
// RUN: oslo-opt %s --exec-allocate --exec-check --exec-emit=output=%t/trainer -o /dev/null
// RUN: %t/trainer fit --data %S/Inputs/two.safetensors --steps 3 --out %t/run
// RUN: cat %t/run/log.jsonl %t/run/config.json | FileCheck %s

// RUN: not oslo-opt %s --exec-emit=output=%t/x 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: is not allocated; run --exec-allocate first
// RUN: not oslo-opt %s --exec-allocate --exec-emit 2>&1 | FileCheck %s --check-prefix=UNNAMED
// UNNAMED: --exec-emit needs a file to write
// RUN: not oslo-opt %s --exec-allocate --exec-emit=output=%t/absent/x 2>&1 | FileCheck %s --check-prefix=FOLDER
// FOLDER: error: {{.*}}absent

// The data is one sample, x = 2. Each step reports w * x as the loss, and makes
// that the next w.
// CHECK: "loss":{{ ?}}6
// CHECK: "loss":{{ ?}}12
// CHECK: "loss":{{ ?}}24
// CHECK: travels along
!f32 = !exec.buffer<4>
!host = !exec.buffer<4, host = true>
module attributes {oslo.files = {config.json = "\22travels along\22"}} {
  exec.program @doubling for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
    exec.kernel @multiply {
    ^bb0(%a: tensor<1xf32>, %b: tensor<1xf32>):
      %0 = oslo.map "i,i->i" arith.mulf(%a, %b) : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32>
      oslo.yield %0 : tensor<1xf32>
    }
    exec.routine @step {
    ^bb0(%w: !f32, %x: !f32, %loss: !f32, %spare: !host):
      exec.launch @multiply(%w, %x) -> (%loss) : !f32, !f32, !f32
      %out = exec.copy %loss to %spare : !f32, !host
      exec.await %out
      %back = exec.copy %spare to %w : !host, !f32
      exec.await %back
    }
    exec.stage 0 {
      %w = exec.alloc persistent : !f32
      %x = exec.alloc persistent : !f32
      %metrics = exec.alloc persistent : <512>
      %loss = exec.view %metrics[256] : <512> to !f32
      %norm = exec.view %metrics[0] : <512> to !f32
      %spare = exec.alloc : !host
      exec.parameter "w" tensor<1xf32> <[{}]> master %w compute %w {mean = 3.0 : f32, deviation = 0.0 : f32} : !f32, !f32
      exec.input "x" tensor<1x1xf32> <[{dp, mb}, {}]> in %x stride 256 : !f32
      exec.metrics %loss, %norm : !f32, !f32
      exec.call @step(%w, %x, %loss, %spare) : !f32, !f32, !f32, !host
    }
  }
}

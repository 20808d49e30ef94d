// RUN: oslo-opt %s --exec-simulate='cluster=%S/Inputs/round.json timeline' -split-input-file -verify-diagnostics -o /dev/null | FileCheck %s

// Clearing 40 MB takes 40 ms, and sending 1 MB takes 10. Meanwhile that reads
// and writes a fifth of what the memory can move, so the kernel loses 2 ms.
// CHECK-LABEL: hidden: 42.000 ms
// CHECK-NEXT:  stage 0
// CHECK-NEXT:    compute: 40.000 ms
// CHECK-NEXT:    tensor_parallel: 2.000 ms
// CHECK-NEXT:    1 permute over tp: 1000000 bytes in 10.000 ms, exposed 2.000 ms
// CHECK-NEXT:    0.000 ms to 42.000 ms: call work
// CHECK-NEXT:      0.000 ms to 42.000 ms: kernels
// CHECK-NEXT:      0.000 ms to 10.000 ms: traffic permute over tp
!message = !exec.buffer<1000000>
exec.program @hidden for cuda mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 1> optimizer sgd {
  exec.routine @work {
    %a = exec.alloc : !message
    %b = exec.alloc : !message
    %c = exec.alloc : <40000000>
    %event = exec.collective permute sum over <{tp}> from [1, 0] 1 by 250000 of f32 %a to %b : !message, !message -> !exec.event
    exec.zero %c : !exec.buffer<40000000>
    exec.await %event
  }
  exec.stage 0 {
    exec.call @work() site 0
  }
}

// -----

// A copy of 20 ms and a collective of 10 share the way out of the PCIe port,
// while the way in is the collective's alone.
// CHECK-LABEL: contended: 30.000 ms
// CHECK:         0.000 ms to 20.000 ms: wait permute over dp
// CHECK-NEXT:    20.000 ms to 30.000 ms: wait to_host
// CHECK-NEXT:    0.000 ms to 20.000 ms: traffic permute over dp
// CHECK-NEXT:    0.000 ms to 30.000 ms: traffic to_host
!message = !exec.buffer<1000000>
exec.program @contended for cuda mesh <pp = 1, dp = 2, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : !message
    %b = exec.alloc : !message
    %kept = exec.alloc : <2000000>
    %host = exec.alloc : <2000000, host = true>
    %event = exec.copy %kept to %host : !exec.buffer<2000000>, !exec.buffer<2000000, host = true>
    exec.collective permute sum over <{dp}> from [1, 0] 1 by 250000 of f32 %a to %b : !message, !message
    exec.await %event
  }
}

// -----

// 1F1B on two stages and two micro-batches, with passes of 100 and 200 ms: three
// turns of 300 ms, and three messages of 10 ms on the longest path. Stage 0 posts
// its second send early, but it leaves only when stage 1 posts the receive.
// CHECK-LABEL: bubble: 930.000 ms
// CHECK-NEXT:  stage 0
// CHECK-NEXT:    compute: 600.000 ms
// CHECK-NEXT:    pipeline: 330.000 ms
// CHECK-NEXT:    of which bubble: 300.000 ms
// CHECK-NEXT:    2 transfer over pp: 2000000 bytes in 30.000 ms, exposed 30.000 ms
// CHECK:         210.000 ms to 410.000 ms: bubble transfer over pp from 1
// CHECK-NEXT:    410.000 ms to 420.000 ms: wait transfer over pp
// CHECK-NEXT:    420.000 ms to 620.000 ms: task backward of micro-batch 0
// CHECK:         410.000 ms to 420.000 ms: traffic transfer over pp to 1 from 1
// CHECK:       stage 1
// CHECK-NEXT:    compute: 600.000 ms
// CHECK-NEXT:    pipeline: 330.000 ms
// CHECK-NEXT:    of which bubble: 300.000 ms
// CHECK:         0.000 ms to 100.000 ms: bubble transfer over pp from 0
// CHECK:         730.000 ms to 930.000 ms: bubble{{$}}
!message = !exec.buffer<1000000>
exec.program @bubble for cuda mesh <pp = 2, dp = 1, mb = 2, tp = 1, microbatch = 1> optimizer sgd {
  exec.routine @forward {
    %a = exec.alloc : <100000000>
    exec.zero %a : !exec.buffer<100000000>
  }
  exec.routine @backward {
    exec.call @forward()
    exec.call @forward()
  }
  exec.stage 0 {
    %edge = exec.alloc : !message
    %grad = exec.alloc : !message
    exec.call @forward() microbatch 0 site 0
    exec.transfer send(%edge) to [1] receive() from [] : !message
    exec.call @forward() microbatch 1 site 0
    exec.transfer send(%edge) to [1] receive(%grad) from [1] : !message, !message
    exec.call @backward() microbatch 0 site 0
    exec.transfer send() to [] receive(%grad) from [1] : !message
    exec.call @backward() microbatch 1 site 0
  }
  exec.stage 1 {
    %edge = exec.alloc : !message
    %grad = exec.alloc : !message
    exec.transfer send() to [] receive(%edge) from [0] : !message
    exec.call @forward() microbatch 0 site 0
    exec.call @backward() microbatch 0 site 0
    exec.transfer send(%grad) to [0] receive(%edge) from [0] : !message, !message
    exec.call @forward() microbatch 1 site 0
    exec.call @backward() microbatch 1 site 0
    exec.transfer send(%grad) to [0] receive() from [] : !message
  }
}

// -----

exec.program @crossed for cuda mesh <pp = 2, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @+1 {{never ends on stage 0: no other stage comes to meet it}}
    exec.transfer send(%a) to [1] receive() from [] : !exec.buffer<256>
  }
  exec.stage 1 {
    %a = exec.alloc : <256>
    exec.transfer send(%a) to [0] receive() from [] : !exec.buffer<256>
  }
}

// -----

// expected-error @+1 {{the cluster has 2 cuda devices, wanted 4 for cuda}}
exec.program @large for cuda mesh <pp = 1, dp = 4, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
  }
}

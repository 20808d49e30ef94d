// RUN: oslo-opt %s --exec-allocate --exec-check -split-input-file | FileCheck %s

// Two slots serve a chain of any length.
// CHECK-LABEL: @chain
exec.program @chain for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.kernel @k {
  ^bb0(%x: tensor<64xf32>):
    oslo.yield %x : tensor<64xf32>
  }
  // CHECK: exec.stage 0 arena 512 host 0
  exec.stage 0 {
    // CHECK: alloc "a" at 0
    %a = exec.alloc "a" : <256>
    // CHECK: alloc "b" at 256
    %b = exec.alloc "b" : <256>
    // CHECK: alloc "c" at 0
    %c = exec.alloc "c" : <256>
    exec.zero %a : !exec.buffer<256>
    exec.launch @k(%a) -> (%b) : !exec.buffer<256>, !exec.buffer<256>
    exec.launch @k(%b) -> (%c) : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

// Sizes are rounded up, and what nothing uses takes no room unless persistent.
// CHECK-LABEL: @persistent
exec.program @persistent for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  // CHECK: arena 768
  exec.stage 0 {
    // CHECK: alloc at 512
    %a = exec.alloc : <4>
    %unused = exec.alloc : <4096>
    // CHECK: alloc persistent at 0
    %p = exec.alloc persistent : <300>
    exec.zero %a : !exec.buffer<4>
  }
}

// -----

// A use of a view is a use of its buffer; making the view is not.
// CHECK-LABEL: @views
exec.program @views for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  // CHECK: arena 768
  exec.stage 0 {
    %a = exec.alloc : <512>
    %v = exec.view %a[256] : <512> to <256>
    %early = exec.alloc : <512>
    %b = exec.alloc : <256>
    exec.zero %early : !exec.buffer<512>
    exec.zero %v : !exec.buffer<256>
    exec.zero %b : !exec.buffer<256>
    exec.zero %v : !exec.buffer<256>
  }
}

// -----

// A copy's buffers live until its await.
// CHECK-LABEL: @copy
exec.program @copy for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  // CHECK: arena 512 host 256
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    %h = exec.alloc : <256, host = true>
    exec.zero %a : !exec.buffer<256>
    %e = exec.copy %a to %h : !exec.buffer<256>, !exec.buffer<256, host = true>
    exec.zero %b : !exec.buffer<256>
    exec.await %e
  }
}

// -----

// A frame lives for its call, beside the call's arguments.
// CHECK-LABEL: @frames
exec.program @frames for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  // CHECK: exec.routine @f frame 1024
  exec.routine @f {
  ^bb0(%x: !exec.buffer<256>):
    %t = exec.alloc : <1024>
    exec.zero %t : !exec.buffer<1024>
    exec.zero %x : !exec.buffer<256>
  }
  // CHECK: arena 1280
  exec.stage 0 {
    // CHECK: alloc at 1024
    %a = exec.alloc : <256>
    // CHECK-COUNT-2: exec.call @f({{.*}}) frame 0
    exec.call @f(%a) : !exec.buffer<256>
    exec.call @f(%a) : !exec.buffer<256>
  }
}

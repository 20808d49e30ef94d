// RUN: oslo-opt %s --exec-check -split-input-file -verify-diagnostics

// Accepted: one buffer ends before the next begins.
exec.program @reuse for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.routine @f frame 256 {
    %t = exec.alloc at 0 : <256>
    exec.zero %t : !exec.buffer<256>
  }
  exec.stage 0 arena 512 host 256 {
    %a = exec.alloc at 0 : <256>
    %b = exec.alloc at 0 : <256>
    exec.zero %a : !exec.buffer<256>
    exec.zero %b : !exec.buffer<256>
    exec.call @f() frame 0
  }
}

// -----

exec.program @not_allocated for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 arena 512 host 256 {
    // expected-error @below {{is not allocated; run --exec-allocate first}}
    %a = exec.alloc : <256>
  }
}

// -----

exec.program @past_the_end for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 arena 512 host 256 {
    // expected-error @below {{ends at byte 768, but the arena has 512}}
    %a = exec.alloc at 512 : <256>
    exec.zero %a : !exec.buffer<256>
  }
}

// -----

exec.program @frame_past_the_end for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.routine @f frame 256 {
    %t = exec.alloc at 0 : <256>
    exec.zero %t : !exec.buffer<256>
  }
  exec.stage 0 arena 512 host 256 {
    // expected-error @below {{ends at byte 768, but the arena has 512}}
    exec.call @f() frame 512
  }
}

// -----

exec.program @live_through_a_view for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 arena 512 host 256 {
    // expected-note @below {{the buffer at bytes 0 to 512}}
    %a = exec.alloc at 0 : <512>
    %v = exec.view %a[256] : <512> to <256>
    // expected-error @below {{takes bytes 256 to 512 of the arena, which overlap a live buffer}}
    %b = exec.alloc at 256 : <256>
    exec.zero %a : !exec.buffer<512>
    exec.zero %b : !exec.buffer<256>
    // expected-note @below {{it is still in use here}}
    exec.zero %v : !exec.buffer<256>
  }
}

// -----

exec.program @input_under_output for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.kernel @k {
  ^bb0(%x: tensor<64xf32>):
    oslo.yield %x : tensor<64xf32>
  }
  exec.routine @f frame 256 {
    // expected-note @below {{the buffer at bytes 0 to 256}}
    %a = exec.alloc at 0 : <256>
    // expected-error @below {{takes bytes 0 to 256 of the frame, which overlap a live buffer}}
    %b = exec.alloc at 0 : <256>
    exec.zero %a : !exec.buffer<256>
    // expected-note @below {{it is still in use here}}
    exec.launch @k(%a) -> (%b) : !exec.buffer<256>, !exec.buffer<256>
  }
  exec.stage 0 arena 512 host 256 {
  }
}

// -----

exec.program @frame_over_a_buffer for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.routine @f frame 256 {
    %t = exec.alloc at 0 : <256>
    exec.zero %t : !exec.buffer<256>
  }
  exec.stage 0 arena 512 host 256 {
    // expected-note @below {{the buffer at bytes 0 to 256}}
    %a = exec.alloc at 0 : <256>
    exec.zero %a : !exec.buffer<256>
    // expected-error @below {{takes bytes 0 to 256 of the arena, which overlap a live buffer}}
    exec.call @f() frame 0
    // expected-note @below {{it is still in use here}}
    exec.zero %a : !exec.buffer<256>
  }
}

// -----

exec.program @over_a_persistent_buffer for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 arena 512 host 256 {
    // expected-note @below {{the persistent buffer at bytes 0 to 256}}
    %p = exec.alloc persistent at 0 : <256>
    // expected-error @below {{takes bytes 0 to 256 of the arena, which overlap a live buffer}}
    %a = exec.alloc at 0 : <256>
    exec.zero %p : !exec.buffer<256>
    exec.zero %a : !exec.buffer<256>
  }
}

// -----

exec.program @reused_before_the_await for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 arena 512 host 256 {
    // expected-note @below {{the buffer at bytes 0 to 256}}
    %a = exec.alloc at 0 : <256>
    // expected-error @below {{takes bytes 0 to 256 of the arena, which overlap a live buffer}}
    %b = exec.alloc at 0 : <256>
    %h = exec.alloc at 0 : <256, host = true>
    exec.zero %a : !exec.buffer<256>
    %e = exec.copy %a to %h : !exec.buffer<256>, !exec.buffer<256, host = true>
    exec.zero %b : !exec.buffer<256>
    // expected-note @below {{it is still in use here}}
    exec.await %e
  }
}

// -----

exec.program @host_pool for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 arena 512 host 256 {
    %a = exec.alloc at 0 : <256>
    // expected-note @below {{the buffer at bytes 0 to 256}}
    %h = exec.alloc at 0 : <256, host = true>
    // expected-error @below {{takes bytes 0 to 256 of the host pool, which overlap a live buffer}}
    %g = exec.alloc at 0 : <256, host = true>
    exec.zero %a : !exec.buffer<256>
    %e = exec.copy %a to %h : !exec.buffer<256>, !exec.buffer<256, host = true>
    %f = exec.copy %a to %g : !exec.buffer<256>, !exec.buffer<256, host = true>
    // expected-note @below {{it is still in use here}}
    exec.await %e
    exec.await %f
  }
}

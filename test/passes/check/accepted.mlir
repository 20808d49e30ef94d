// RUN: oslo-opt %s --exec-allocate --exec-check -split-input-file -verify-diagnostics

// Messages of one transfer are posted together.
exec.program @exchange for cpu mesh <pp = 2, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    %a = exec.alloc : <256>
    exec.transfer send(%p) to [1] receive(%a) from [1] : !exec.buffer<256>, !exec.buffer<256>
  }
  exec.stage 1 {
    %p = exec.alloc persistent : <256>
    %a = exec.alloc : <256>
    exec.transfer send(%p) to [0] receive(%a) from [0] : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

// Stage 1 takes both messages at once, and stage 0 sends them apart.
exec.program @uneven_grouping for cpu mesh <pp = 2, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    exec.transfer send(%p) to [1] receive() from [] : !exec.buffer<256>
    exec.transfer send(%p) to [1] receive() from [] : !exec.buffer<256>
  }
  exec.stage 1 {
    %p = exec.alloc persistent : <256>
    %a = exec.alloc : <256>
    exec.transfer send() to [] receive(%p, %a) from [0, 0] : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @tied_ends for cpu mesh <pp = 3, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    exec.transfer send(%p) to [1] receive() from [] : !exec.buffer<256>
    exec.collective all_reduce sum over <{pp}> stages [0, 2] 1 by 64 of f32 %p to %p : !exec.buffer<256>, !exec.buffer<256>
    exec.collective all_reduce sum over <{pp}> 1 by 64 of f32 %p to %p : !exec.buffer<256>, !exec.buffer<256>
  }
  exec.stage 1 {
    %p = exec.alloc persistent : <256>
    exec.transfer send() to [] receive(%p) from [0] : !exec.buffer<256>
    exec.transfer send(%p) to [2] receive() from [] : !exec.buffer<256>
    exec.collective all_reduce sum over <{pp}> 1 by 64 of f32 %p to %p : !exec.buffer<256>, !exec.buffer<256>
  }
  exec.stage 2 {
    %p = exec.alloc persistent : <256>
    exec.transfer send() to [] receive(%p) from [1] : !exec.buffer<256>
    exec.collective all_reduce sum over <{pp}> stages [0, 2] 1 by 64 of f32 %p to %p : !exec.buffer<256>, !exec.buffer<256>
    exec.collective all_reduce sum over <{pp}> 1 by 64 of f32 %p to %p : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @in_place for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.kernel @k in_place {
  ^bb0(%x: tensor<64xf32>):
    oslo.yield %x : tensor<64xf32>
  }
  exec.stage 0 {
    %a = exec.alloc : <256>
    exec.zero %a : !exec.buffer<256>
    exec.launch @k(%a) -> (%a) : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @read_argument_twice for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.kernel @k {
  ^bb0(%x: tensor<64xf32>):
    oslo.yield %x : tensor<64xf32>
  }
  exec.routine @f {
  ^bb0(%x: !exec.buffer<256>, %y: !exec.buffer<256>):
    %a = exec.alloc : <256>
    exec.launch @k(%x) -> (%a) : !exec.buffer<256>, !exec.buffer<256>
    exec.launch @k(%y) -> (%a) : !exec.buffer<256>, !exec.buffer<256>
  }
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    exec.call @f(%p, %p) : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @callee_writes_its_own_half for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.kernel @k {
  ^bb0(%x: tensor<64xf32>):
    oslo.yield %x : tensor<64xf32>
  }
  exec.routine @f {
  ^bb0(%x: !exec.buffer<512>):
    %low = exec.view %x[0] : <512> to <256>
    %high = exec.view %x[256] : <512> to <256>
    exec.zero %low : !exec.buffer<256>
    exec.launch @k(%high) -> (%low) : !exec.buffer<256>, !exec.buffer<256>
  }
  exec.stage 0 {
    %a = exec.alloc : <512>
    %high = exec.view %a[256] : <512> to <256>
    exec.zero %high : !exec.buffer<256>
    exec.call @f(%a) : !exec.buffer<512>
  }
}

// -----

exec.program @read_during_swap_out for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.kernel @k {
  ^bb0(%x: tensor<64xf32>):
    oslo.yield %x : tensor<64xf32>
  }
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    %h = exec.alloc : <256, host = true>
    exec.zero %a : !exec.buffer<256>
    %e = exec.copy %a to %h : !exec.buffer<256>, !exec.buffer<256, host = true>
    exec.launch @k(%a) -> (%b) : !exec.buffer<256>, !exec.buffer<256>
    exec.await %e
  }
}

// -----

// The copy reads the padding after %low, and %high is free meanwhile.
exec.program @stash for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %s = exec.alloc : <768>
    %low = exec.view %s[0] : <768> to <4>
    %a = exec.view %s[0] : <768> to <256>
    %high = exec.view %s[256] : <768> to <512>
    %h = exec.alloc : <256, host = true>
    exec.zero %low : !exec.buffer<4>
    %e = exec.copy %a to %h : !exec.buffer<256>, !exec.buffer<256, host = true>
    exec.zero %high : !exec.buffer<512>
    exec.await %e
  }
}

// RUN: oslo-opt %s -split-input-file -verify-diagnostics

// expected-error @below {{has 1 stages, wanted the mesh's 2}}
exec.program @missing_stage for cpu mesh <pp = 2, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
  }
}

// -----

exec.program @stages_out_of_order for cpu mesh <pp = 2, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  // expected-error @below {{has index 1, wanted 0}}
  exec.stage 1 {
  }
  exec.stage 0 {
  }
}

// -----

exec.program @foreign_op for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    // expected-error @below {{which holds only exec ops}}
    %c = arith.constant 0 : i32
  }
}

// -----

exec.program @kernel_of_scalars for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  // expected-error @below {{takes or yields 'f32', wanted a tensor}}
  exec.kernel @k {
  ^bb0(%x: f32):
    oslo.yield %x : f32
  }
  exec.stage 0 {
  }
}

// -----

exec.program @routine_of_events for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  // expected-error @below {{wanted a buffer}}
  exec.routine @f {
  ^bb0(%e: !exec.event):
    exec.await %e
  }
  exec.stage 0 {
  }
}

// -----

exec.program @negative_size for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    // expected-error @below {{has a buffer of -1 bytes, wanted 0 to}}
    %a = exec.alloc : <-1>
  }
}

// -----

exec.program @misaligned_alloc for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    // expected-error @below {{has offset 100, wanted a multiple of 256}}
    %a = exec.alloc at 100 : <256>
  }
}

// -----

exec.program @persistent_in_routine for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.routine @f {
    // expected-error @below {{only a stage has persistent buffers}}
    %p = exec.alloc persistent : <256>
  }
  exec.stage 0 {
  }
}

// -----

exec.program @host_in_routine for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.routine @f {
    // expected-error @below {{only a stage has host buffers}}
    %h = exec.alloc : <256, host = true>
  }
  exec.stage 0 {
  }
}

// -----

exec.program @view_past_the_end for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{ends at byte 260, but its source has 256}}
    %v = exec.view %a[256] : <256> to <4>
  }
}

// -----

exec.program @misaligned_view for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{has offset 8, wanted a multiple of 256}}
    %v = exec.view %a[8] : <256> to <4>
  }
}

// -----

exec.program @view_of_host for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %h = exec.alloc : <256, host = true>
    // expected-error @below {{cannot move a buffer between host and device}}
    %v = exec.view %h[0] : <256, host = true> to <4>
  }
}

// -----

exec.program @transient_binding for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{has operand 0 in a buffer that is not persistent}}
    exec.metrics %a, %a : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @small_parameter for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    // expected-error @below {{has 256 bytes for the master copy, wanted 400 for 'tensor<100xf32>'}}
    exec.parameter "w" tensor<200xf32> <[{tp}]> master %p compute %p {mean = 0.0 : f32, deviation = 1.0 : f32} : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @layout_of_another_rank for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    // expected-error @below {{has a layout of 1 dimensions, wanted 2}}
    exec.parameter "w" tensor<8x8xf32> <[{}]> master %p compute %p {mean = 0.0 : f32, deviation = 1.0 : f32} : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @no_compute_copy for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    // expected-error @below {{computes in 'bf16', so wanted two buffers}}
    exec.parameter "w" tensor<64xbf16> <[{}]> master %p compute %p {mean = 0.0 : f32, deviation = 1.0 : f32} : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @no_moments for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer adamw {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    // expected-error @below {{has 0 state buffers, wanted 2 for adamw}}
    exec.parameter "w" tensor<64xf32> <[{}]> master %p compute %p {mean = 0.0 : f32, deviation = 1.0 : f32} : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

// expected-error @below {{the optimizer lamb has no +momentum, only +ema}}
exec.program @no_such_option for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer "lamb+momentum" {
}

// -----

exec.program @torn_row for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    %c = exec.alloc persistent : <4>
    // expected-error @below {{has 64 elements in rows of 48}}
    exec.table of %p row 48 ends %c rates %c decays %c : !exec.buffer<256>, !exec.buffer<4>, !exec.buffer<4>, !exec.buffer<4>
  }
}

// -----

exec.program @no_scalars for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer novograd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    %c = exec.alloc persistent : <4>
    // expected-error @below {{has 0 state buffers, wanted 1 for novograd}}
    exec.table of %p row 64 ends %c rates %c decays %c : !exec.buffer<256>, !exec.buffer<4>, !exec.buffer<4>, !exec.buffer<4>
  }
}

// -----

exec.program @unequal_columns for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    %c = exec.alloc persistent : <4>
    // expected-error @below {{wanted 4 bytes on the device}}
    exec.table of %p row 64 ends %c rates %c decays %p : !exec.buffer<256>, !exec.buffer<4>, !exec.buffer<4>, !exec.buffer<256>
  }
}

// -----

exec.program @short_stride for cpu mesh <pp = 1, dp = 1, mb = 4, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    // expected-error @below {{has stride 256, but a micro-batch has 400 bytes}}
    exec.input "x" tensor<4x100xi32> <[{mb}, {}]> in %p stride 256 : !exec.buffer<256>
  }
}

// -----

exec.program @small_input for cpu mesh <pp = 1, dp = 1, mb = 4, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %p = exec.alloc persistent : <256>
    // expected-error @below {{has 256 bytes for 4 micro-batches, wanted 1936}}
    exec.input "x" tensor<4x100xi32> <[{mb}, {}]> in %p stride 512 : !exec.buffer<256>
  }
}

// -----

exec.program @unknown_kernel for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{launches @k, which is not a kernel}}
    exec.launch @k() -> (%a) : !exec.buffer<256>
  }
}

// -----

exec.program @missing_input for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.kernel @k {
  ^bb0(%x: tensor<64xf32>):
    oslo.yield %x : tensor<64xf32>
  }
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{has 0 inputs, wanted 1}}
    exec.launch @k() -> (%a) : !exec.buffer<256>
  }
}

// -----

exec.program @large_output for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.kernel @k {
  ^bb0(%x: tensor<64xf32>):
    oslo.yield %x : tensor<64xf32>
  }
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <512>
    // expected-error @below {{has 512 bytes for output 0, wanted 256}}
    exec.launch @k(%a) -> (%b) : !exec.buffer<256>, !exec.buffer<512>
  }
}

// -----

exec.program @launch_on_host for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.kernel @k {
  ^bb0(%x: tensor<64xf32>):
    oslo.yield %x : tensor<64xf32>
  }
  exec.stage 0 {
    %a = exec.alloc : <256>
    %h = exec.alloc : <256, host = true>
    // expected-error @below {{has operand 0 on the host, wanted it on the device}}
    exec.launch @k(%h) -> (%a) : !exec.buffer<256, host = true>, !exec.buffer<256>
  }
}

// -----

exec.program @short_shape for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{has the shape [8, 8, 8], wanted 4 positive extents}}
    exec.matmul [8, 8, 8] %a, %a of f32 to %b of f32 : !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @integer_product for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{works on 'i32', wanted f32, bf16 or f16}}
    exec.matmul [1, 8, 8, 8] %a, %a of i32 to %b of f32 : !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @small_operand for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{has 256 bytes for B, wanted 512}}
    exec.matmul [1, 8, 16, 8] %a, %a of f32 to %b of f32 : !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @full_dropout for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{wanted 0 or more and below 1}}
    exec.attention [1, 8, 8, 1, 1, 8] of f32(%a, %a, %a, %a, %a, %a, %a) -> (%b, %b) {scale = 1.0 : f32, dropout = 1.0 : f32} : !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @uneven_window for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{has 8 queries and 4 keys}}
    exec.attention [1, 8, 4, 1, 1, 8] of f32(%a) -> (%a) {scale = 1.0 : f32, dropout = 0.0 : f32, window = 2} : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @bias_without_keys for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{wanted a tensor of [1, 1, 1, 8, 8], or with 1 for any extent but the last}}
    exec.attention [1, 8, 8, 1, 1, 8] of f32(%a) -> (%a) {scale = 1.0 : f32, dropout = 0.0 : f32, bias = tensor<1x1x1x8x1xf32>} : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @narrow_bias for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{has a bias of 'bf16'}}
    exec.attention [1, 8, 8, 1, 1, 8] of f32(%a) -> (%a) {scale = 1.0 : f32, dropout = 0.0 : f32, bias = tensor<1x1x1x1x8xbf16>} : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @gradient_of_no_bias for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{has bias_grad, which needs a bias and backward}}
    exec.attention [1, 8, 8, 1, 1, 8] of f32(%a) -> (%a) {scale = 1.0 : f32, dropout = 0.0 : f32, bias_grad} : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @small_gather for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{has 256 bytes for the destination, wanted 512}}
    exec.collective all_gather sum over <{tp}> 1 by 64 of f32 %a to %b : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @collective_in_time for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{is over mb, which has no ranks}}
    exec.collective all_reduce sum over <{mb}> 1 by 64 of f32 %a to %b : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @stages_without_pp for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{names stages, but is not over pp}}
    exec.collective all_reduce sum over <{tp}> stages [0] 1 by 64 of f32 %a to %b : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @repeated_stage for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{has stages [0, 0], wanted one or more in rising order}}
    exec.collective all_reduce sum over <{pp}> stages [0, 0] 1 by 64 of f32 %a to %b : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @unknown_peer for cpu mesh <pp = 2, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{names stage 2, wanted 0 to 1}}
    exec.transfer send(%a) to [2] receive() from [] : !exec.buffer<256>
  }
  exec.stage 1 {
  }
}

// -----

exec.program @send_to_self for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{names stage 0, which is its own}}
    exec.transfer send(%a) to [0] receive() from [] : !exec.buffer<256>
  }
}

// -----

exec.program @no_peer for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{sends 1 buffers, but names 0 stages}}
    exec.transfer send(%a) to [] receive() from [] : !exec.buffer<256>
  }
}

// -----

exec.program @copy_on_device for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{has both buffers on the device}}
    %e = exec.copy %a to %b : !exec.buffer<256>, !exec.buffer<256>
    exec.await %e
  }
}

// -----

exec.program @copy_of_another_size for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %h = exec.alloc : <512, host = true>
    // expected-error @below {{copies 256 bytes into a buffer of 512}}
    %e = exec.copy %a to %h : !exec.buffer<256>, !exec.buffer<512, host = true>
    exec.await %e
  }
}

// -----

exec.program @no_await for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %h = exec.alloc : <256, host = true>
    // expected-error @below {{has 0 awaits, wanted 1}}
    %e = exec.copy %a to %h : !exec.buffer<256>, !exec.buffer<256, host = true>
  }
}

// -----

exec.program @two_awaits for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %h = exec.alloc : <256, host = true>
    // expected-error @below {{has 2 awaits, wanted 1}}
    %e = exec.copy %a to %h : !exec.buffer<256>, !exec.buffer<256, host = true>
    exec.await %e
    exec.await %e
  }
}

// -----

exec.program @unknown_routine for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    // expected-error @below {{calls @f, which is not a routine}}
    exec.call @f()
  }
}

// -----

exec.program @recursion for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.routine @f {
    // expected-error @below {{calls @f, which must come before its caller}}
    exec.call @f()
  }
  exec.stage 0 {
  }
}

// -----

exec.program @missing_argument for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.routine @f {
  ^bb0(%x: !exec.buffer<256>):
    exec.zero %x : !exec.buffer<256>
  }
  exec.stage 0 {
    // expected-error @below {{passes 0 buffers, but @f takes 1}}
    exec.call @f()
  }
}

// -----

exec.program @argument_on_host for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.routine @f {
  ^bb0(%x: !exec.buffer<256>):
    exec.zero %x : !exec.buffer<256>
  }
  exec.stage 0 {
    %h = exec.alloc : <256, host = true>
    // expected-error @below {{as argument 0, but @f takes '!exec.buffer<256>'}}
    exec.call @f(%h) : !exec.buffer<256, host = true>
  }
}

// -----

exec.program @unknown_microbatch for cpu mesh <pp = 1, dp = 1, mb = 2, tp = 1, microbatch = 1> optimizer sgd {
  exec.routine @f {
  ^bb0(%x: !exec.buffer<256>):
    exec.zero %x : !exec.buffer<256>
  }
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{names micro-batch 2, wanted 0 to 1}}
    exec.call @f(%a) microbatch 2 : !exec.buffer<256>
  }
}

// -----

exec.program @p for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %small = exec.alloc : <4>
    // expected-error @+1 {{wanted a fallback if and only if it has a bias or an addend}}
    exec.matmul [1, 8, 8, 8] %a, %a of f32 to %a of f32 plus %a : !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @p for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %small = exec.alloc : <4>
    // expected-error @+1 {{has an epilogue, so it wanted a batch of 1 and no 'accumulate'}}
    exec.matmul [1, 8, 8, 8] %a, %a of f32 to accumulate %a of f32 plus %a fallback @k : !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @p for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %small = exec.alloc : <4>
    // expected-error @+1 {{the bias}}
    exec.matmul [1, 8, 8, 8] %a, %a of f32 to %a of f32 bias %small fallback @k : !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<4>
  }
}

// -----

exec.program @p for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %small = exec.alloc : <4>
    // expected-error @+1 {{launches @k, which is not a kernel}}
    exec.matmul [1, 8, 8, 8] %a, %a of f32 to %a of f32 bias %a fallback @k : !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @permute_without_sources for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{wanted sources if and only if it is a permute}}
    exec.collective permute sum over <{tp}> 1 by 64 of f32 %a to %b : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @source_twice for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{has the sources [1, 1], wanted each rank of its group once}}
    exec.collective permute sum over <{tp}> from [1, 1] 1 by 64 of f32 %a to %b : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @sources_of_another_group for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{has 3 sources, wanted one for each of its 2 ranks}}
    exec.collective permute sum over <{tp}> from [1, 2, 0] 1 by 64 of f32 %a to %b : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @rows_of_another_group for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{has 1 blocks, wanted a multiple of its 2 ranks}}
    exec.collective all_to_all sum over <{tp}> 1 by 64 of f32 %a to %b : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @exchange_among_stages for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 1> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    %b = exec.alloc : <256>
    // expected-error @below {{is over pp, where only transfers move tensors}}
    exec.collective all_to_all sum over <{pp}> 2 by 32 of f32 %a to %b : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @ring_of_another_size for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1, cp = 2> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{has a ring of 3 ranks, wanted the 2 of its axes}}
    exec.attention [1, 4, 4, 1, 1, 16] of f32 (%a) -> (%a) {scale = 1.0 : f32, dropout = 0.0 : f32, ring = #oslo.ring<axes = <{cp}>, ranks = 3, distance = 1>} : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @hop_beyond_the_ring for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1, cp = 2> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc : <256>
    // expected-error @below {{has a hop at distance 2, wanted 0 to 1}}
    exec.attention [1, 4, 4, 1, 1, 16] of f32 (%a) -> (%a) {scale = 1.0 : f32, dropout = 0.0 : f32, ring = #oslo.ring<axes = <{cp}>, ranks = 2, distance = 2>} : !exec.buffer<256>, !exec.buffer<256>
  }
}

// -----

exec.program @mean_in_a_step for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 4> optimizer sgd {
  exec.stage 0 {
    %a = exec.alloc persistent : <96>
    // expected-error @below {{is in a program to train, wanted one to evaluate}}
    exec.mean "loss" %a over %a : !exec.buffer<96>, !exec.buffer<96>
  }
}

// -----

exec.program @output_of_evaluate for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 4> optimizer sgd to evaluate {
  exec.stage 0 {
    %a = exec.alloc persistent : <96>
    // expected-error @below {{is in a program to evaluate, wanted one to predict}}
    exec.output 0 "y" tensor<4x6xf32> <[{}, {}]> from %a : !exec.buffer<96>
  }
}

// -----

exec.program @partial_output for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 4> optimizer sgd to predict {
  exec.stage 0 {
    %a = exec.alloc persistent : <96>
    // expected-error @below {{is a scalar or partial, wanted whole samples}}
    exec.output 0 "y" tensor<4x6xf32> <[{}, {}] sum {tp}> from %a : !exec.buffer<96>
  }
}

// -----

exec.program @piece_beyond_the_shard for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 4> optimizer sgd to predict {
  exec.stage 0 {
    %a = exec.alloc persistent : <96>
    // expected-error @below {{has the piece [1, 4, 3], wanted [dim, start, extent] within}}
    exec.output 0 "y" tensor<4x6xf32> <[{}, {}]> piece [1, 4, 3] from %a : !exec.buffer<96>
  }
}

// -----

exec.program @work_after_a_mean for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 4> optimizer sgd to evaluate {
  exec.stage 0 {
    %a = exec.alloc : <4>
    // expected-error @below {{is followed by exec.zero, wanted it at the end of its stage}}
    exec.mean "loss" %a over %a : !exec.buffer<4>, !exec.buffer<4>
    exec.zero %a : !exec.buffer<4>
  }
}

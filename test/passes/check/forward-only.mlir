// Three programs that take turns in one arena.

// RUN: oslo-opt %s --exec-allocate --exec-check -o /dev/null

// DEFINE: %{refused} = not oslo-opt --exec-allocate --exec-check 2>&1 | FileCheck %s --check-prefix

// RUN: sed '/@cleared$/s/%%sum : !one/%%w : !w/' %s | %{refused} WRITES
// WRITES: error: 'exec.zero' op writes operand 0, which a forward-only program must leave as it is

// RUN: sed '/@weights$/{h;d}; /@inputs$/G' %s | %{refused} MOVED
// MOVED: error: 'exec.parameter' op binds "w" otherwise than the first program, whose arena it shares

// RUN: sed '/@bound$/d' %s | %{refused} UNBOUND
// UNBOUND: error: 'exec.stage' op binds 0 parameters, wanted the 1 of the first program

// The step finds zeros there only if no other program uses those bytes.
// RUN: sed '/@spared$/d' %s | %{refused} LENT
// LENT: error: 'exec.launch' op on stage 0 reads {{.*}} the step before

// RUN: sed '/@weighed$/d' %s | %{refused} STALE
// STALE: error: 'exec.mean' op reads bytes 0 to 4 of a buffer, through operand 1, before they are written

// RUN: sed '/@summed$/d' %s | %{refused} MEAN
// MEAN: error: 'exec.mean' op on stage 0 ends the step with mean 0 a partial sum over tp, wanted it replicated

// RUN: sed '/@whole$/d' %s | %{refused} PARTIAL
// PARTIAL: error: 'exec.output' op on stage 0 gives 'y' as a partial sum over tp, wanted it replicated

// RUN: sed '/@given$/s/tensor<2x16xf32> <.{}, {tp}.>/tensor<4x8xf32> <[{tp}, {}]>/' %s | %{refused} SPLIT
// SPLIT: error: 'exec.output' op on stage 0 gives 'x' as split over tp, wanted it split at dimension 0

// RUN: sed '/^exec.program @predict/s/cpu/cuda/' %s | %{refused} OTHER
// OTHER: error: 'exec.program' op does not go with the programs before it

!x = !exec.buffer<64>
!w = !exec.buffer<256>
!one = !exec.buffer<4>
!t = tensor<64xf32>

exec.program @train for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 2> optimizer sgd {
  exec.kernel @descend in_place {
  ^bb0(%w: !t, %g: !t):
    %new = oslo.map "a,a->a" arith.subf(%w, %g) : (!t, !t) -> !t
    oslo.yield %new : !t
  }
  exec.stage 0 {
    %w = exec.alloc persistent : !w
    %zeros = exec.alloc persistent : !w
    exec.parameter "w" tensor<16x8xf32> <[{tp}, {}]> master %w compute %w {mean = 0.0 : f32, deviation = 1.0 : f32} : !w, !w
    exec.launch @descend(%w, %zeros) -> (%w) : !w, !w, !w
  }
}

exec.program @evaluate for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 2> optimizer sgd to evaluate {
  exec.stage 0 {
    %w = exec.alloc persistent : !w
    %zeros = exec.alloc persistent : !w // @spared
    %x = exec.alloc persistent : !x
    %sum = exec.alloc : !one
    %weight = exec.alloc : !one
    exec.parameter "w" tensor<16x8xf32> <[{tp}, {}]> master %w compute %w {mean = 0.0 : f32, deviation = 1.0 : f32} : !w, !w // @bound
    exec.input "x" tensor<2x16xf32> <[{}, {tp}]> in %x stride 256 : !x
    exec.zero %weight : !one // @weighed
    exec.zero %sum : !one // @cleared
    exec.matmul [1, 1, 1, 16] %x, %x of f32 to accumulate %sum of f32 : !x, !x, !one
    exec.collective all_reduce sum over <{tp}> 1 by 1 of f32 %sum to %sum : !one, !one // @summed
    exec.mean "loss" %sum over %weight : !one, !one
  }
}

exec.program @predict for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 2> optimizer sgd to predict {
  exec.stage 0 {
    %w = exec.alloc persistent : !w // @weights
    %zeros = exec.alloc persistent : !w
    %x = exec.alloc persistent : !x // @inputs
    %y = exec.alloc : !x
    exec.parameter "w" tensor<16x8xf32> <[{tp}, {}]> master %w compute %w {mean = 0.0 : f32, deviation = 1.0 : f32} : !w, !w
    exec.input "x" tensor<2x16xf32> <[{}, {tp}]> in %x stride 256 : !x
    exec.output 0 "x" tensor<2x16xf32> <[{}, {tp}]> from %x : !x // @given
    exec.matmul [1, 2, 8, 8] %x, %w of f32 to %y of f32 : !x, !w, !x
    exec.collective all_reduce sum over <{tp}> 1 by 16 of f32 %y to %y : !x, !x // @whole
    exec.output 1 "y" tensor<2x8xf32> <[{}, {}]> from %y : !x
  }
}

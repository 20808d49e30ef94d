// A product on a square of ranks, in two panels. Each further run spoils the
// lines that its mark names.

// RUN: oslo-opt %s --exec-allocate --exec-check -o /dev/null

// DEFINE: %{refused} = not oslo-opt --exec-allocate --exec-check 2>&1 | FileCheck %s --check-prefix

// RUN: sed '/@next_b$/d' %s | %{refused} STALE
// STALE: error: 'exec.matmul' op on stage 0 takes panels that do not belong together: positions 4 to 8 of 8, and positions 0 to 4 of 8

// RUN: sed '/@last$/d' %s | %{refused} SKIPPED
// SKIPPED: error: 'exec.parameter' op on stage 0 ends the step with 'w' as what a looped product made of only positions 0 to 4 of 8

// RUN: sed '/@last$/s/accumulate//' %s | %{refused} OVERWRITTEN
// OVERWRITTEN: only positions 4 to 8 of 8

// RUN: sed '/@next_b$/s/{tr}/{tp}/' %s | %{refused} AXIS
// AXIS: error: 'exec.collective' op on stage 0 takes what is split over tp in 4 blocks, wanted 1

// The square's mirror image trades the two axes, and any other permute leaves
// shards that are not the ranks' own.
// RUN: sed '/@mirror$/s/\[0, 2, 1, 3\]/[0, 1, 2, 3]/' %s | %{refused} UNMIRRORED
// UNMIRRORED: error: 'exec.collective' op on stage 0 takes what is split over tp in 4 blocks, wanted 1
// RUN: sed '/@mirror$/s/\[0, 2, 1, 3\]/[3, 1, 2, 0]/' %s | %{refused} ASTRAY
// ASTRAY: error: 'exec.collective' op on stage 0 takes the block of {{.*}}, wanted its own

!b = !exec.buffer<256>
!p = !exec.buffer<128>
!t = tensor<8x8xf32>
!panel = tensor<4x8xf32>

exec.program @grid for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 2, microbatch = 1, tr = 2> optimizer sgd {
  exec.kernel @first {
  ^bb0(%x: !t):
    %panel = oslo.slice %x dim 0 from 0 {oslo.panel} : (!t) -> !panel
    oslo.yield %panel : !panel
  }
  exec.kernel @second {
  ^bb0(%x: !t):
    %panel = oslo.slice %x dim 0 from 4 {oslo.panel} : (!t) -> !panel
    oslo.yield %panel : !panel
  }
  exec.kernel @descend in_place {
  ^bb0(%w: !t, %g: !t):
    %new = oslo.map "ab,ab->ab" arith.subf(%w, %g) : (!t, !t) -> !t
    oslo.yield %new : !t
  }

  exec.stage 0 {
    %x = exec.alloc persistent : !b
    %w = exec.alloc persistent : !b
    %loss = exec.alloc persistent : <4>
    %norm = exec.alloc persistent : <4>
    %mirrored = exec.alloc : !b
    %part = exec.alloc : !p
    %a = exec.alloc : !b
    %b = exec.alloc : !b
    %dw = exec.alloc : !b
    exec.input "x" tensor<16x16xf32> <[{tr}, {tp}]> in %x stride 256 : !b
    exec.parameter "w" tensor<16x16xf32> <[{tr}, {tp}]> master %w compute %w {mean = 0.0 : f32, deviation = 1.0 : f32} : !b, !b
    exec.metrics %loss, %norm : !exec.buffer<4>, !exec.buffer<4>

    exec.collective permute sum over <{tr, tp}> from [0, 2, 1, 3] 1 by 64 of f32 %x to %mirrored : !b, !b // @mirror
    exec.launch @first(%mirrored) -> (%part) : !b, !p
    exec.collective all_gather sum over <{tp}> 1 by 32 of f32 %part to %a : !p, !b
    exec.launch @first(%x) -> (%part) : !b, !p
    exec.collective all_gather sum over <{tr}> 1 by 32 of f32 %part to %b : !p, !b
    exec.matmul [1, 8, 8, 8] %a transposed, %b of f32 to %dw of f32 : !b, !b, !b

    exec.launch @second(%mirrored) -> (%part) : !b, !p
    exec.collective all_gather sum over <{tp}> 1 by 32 of f32 %part to %a : !p, !b
    exec.launch @second(%x) -> (%part) : !b, !p
    exec.collective all_gather sum over <{tr}> 1 by 32 of f32 %part to %b : !p, !b // @next_b
    exec.matmul [1, 8, 8, 8] %a transposed, %b of f32 to accumulate %dw of f32 : !b, !b, !b // @last
    exec.launch @descend(%w, %dw) -> (%w) : !b, !b, !b
  }
}

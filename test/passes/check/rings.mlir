// Causal attention around a ring of three ranks, forward and backward. Each
// further run spoils the lines that its mark names.

// RUN: oslo-opt %s --exec-allocate --exec-check -o /dev/null

// DEFINE: %{refused} = not oslo-opt --exec-allocate --exec-check 2>&1 | FileCheck %s --check-prefix

// RUN: sed '/@merge_last$/d' %s | %{refused} SKIPPED
// SKIPPED: error: 'exec.attention' op on stage 0 gives attention a sum that lacks 1 of the 3 blocks of its ring over cp

// RUN: sed '/@last_hop$/{s/distance = 2/distance = 1/; s/%%k2/%%k1/g}' %s | %{refused} REPEATED
// REPEATED: error: 'exec.launch' op on stage 0 counts the block of the rank 1 further along cp twice

// RUN: sed '/@pass_on$/s/\[1, 2, 0\]/[2, 0, 1]/' %s | %{refused} BACKWARDS
// BACKWARDS: error: 'exec.attention' op on stage 0 wanted the keys and values of the block of the rank 2 further along cp

// RUN: sed '/@pass_on$/s/%%k1 to/%%x to/' %s | %{refused} STALE
// STALE: but takes the block of the rank 1 further along cp
// STALE: note: this exec.collective makes it split

// RUN: sed '/@merge_last$/s/%%other, /%%k1, /' %s | %{refused} AS_OWN
// AS_OWN: error: 'exec.launch' op on stage 0 mixes blocks: oslo.map takes the block of the rank 1 further along cp, and what does not belong with it

// The gradient of a block of keys goes to the wrong rank, or is left out.
// RUN: sed '/@home$/s/\[1, 2, 0\]/[2, 0, 1]/' %s | %{refused} ASTRAY
// ASTRAY: error: 'exec.launch' op on stage 0 counts the block of the rank 2 further along cp twice
// RUN: sed '/@add_last$/d' %s | %{refused} LOST
// LOST: error: 'exec.collective' op on stage 0 takes a sum that lacks 1 of the 3 blocks of its ring over cp

// RUN: sed '/@sum$/d' %s | %{refused} UNSUMMED
// UNSUMMED: uses a partial sum over cp as a value

// A window of 5 never reaches the rank 2 before, which is the one 1 further.
// RUN: sed '/@near$/d; s/{causal,/{causal, window = 5,/' %s | oslo-opt --exec-allocate --exec-check -o /dev/null
// RUN: sed '/@near$/d; s/{causal,/{causal, window = 6,/' %s | %{refused} SKIPPED

// Without a ring, causal attention cannot know where its queries are.
// RUN: sed '/@first_hop$/s/, ring = .*>}/}/' %s | %{refused} NO_RING
// NO_RING: error: 'exec.attention' op on stage 0 mixes shardings over cp

!b = !exec.buffer<256>
!l = !exec.buffer<16>
!t = tensor<4x16xf32>
!w = tensor<16xf32>
!v = !exec.buffer<64>

exec.program @ring for cpu mesh <pp = 1, dp = 1, mb = 1, tp = 1, microbatch = 1, cp = 3> optimizer sgd {
  exec.kernel @merge in_place {
  ^bb0(%a: !t, %b: !t):
    %both = oslo.map "ab,ab->ab" arith.maximumf(%a, %b) : (!t, !t) -> !t
    oslo.yield %both : !t
  }
  exec.kernel @add in_place {
  ^bb0(%a: !t, %b: !t):
    %both = oslo.map "ab,ab->ab" arith.addf(%a, %b) : (!t, !t) -> !t
    oslo.yield %both : !t
  }
  exec.kernel @sum_rows {
  ^bb0(%a: !t):
    %sum = oslo.reduce sum "ab->b" %a : (!t) -> !w
    oslo.yield %sum : !w
  }
  exec.kernel @descend in_place {
  ^bb0(%w: !w, %g: !w):
    %new = oslo.map "a,a->a" arith.subf(%w, %g) : (!w, !w) -> !w
    oslo.yield %new : !w
  }

  exec.stage 0 {
    %x = exec.alloc persistent : !b
    %lse = exec.alloc persistent : !l
    %w = exec.alloc persistent : !v
    %loss = exec.alloc persistent : <4>
    %norm = exec.alloc persistent : <4>
    %k1 = exec.alloc : !b
    %k2 = exec.alloc : !b
    %out = exec.alloc : !b
    %other = exec.alloc : !b
    %rows = exec.alloc : !l
    %dq = exec.alloc : !b
    %dk = exec.alloc : !b
    %dv = exec.alloc : !b
    %back = exec.alloc : !b
    %dw = exec.alloc : !v
    exec.input "x" tensor<1x12x16xf32> <[{}, {cp}, {}]> in %x stride 256 : !b
    exec.input "lse" tensor<1x12xf32> <[{}, {cp}]> in %lse stride 256 : !l
    exec.parameter "w" !w <[{}]> master %w compute %w {mean = 0.0 : f32, deviation = 1.0 : f32} : !v, !v
    exec.metrics %loss, %norm : !exec.buffer<4>, !exec.buffer<4>

    exec.collective permute sum over <{cp}> from [1, 2, 0] 1 by 64 of f32 %x to %k1 : !b, !b
    exec.collective permute sum over <{cp}> from [1, 2, 0] 1 by 64 of f32 %k1 to %k2 : !b, !b // @pass_on
    exec.attention [1, 4, 4, 1, 1, 16] of f32 (%x, %x, %x, %x, %x, %x, %x) -> (%out, %rows) {causal, scale = 1.0 : f32, dropout = 0.0 : f32, ring = #oslo.ring<axes = <{cp}>, ranks = 3, distance = 0>} : !b, !b, !b, !b, !b, !b, !b, !b, !l // @first_hop
    exec.attention [1, 4, 4, 1, 1, 16] of f32 (%x, %k1, %k1, %x, %x, %x, %x) -> (%other, %rows) {causal, scale = 1.0 : f32, dropout = 0.0 : f32, ring = #oslo.ring<axes = <{cp}>, ranks = 3, distance = 1>} : !b, !b, !b, !b, !b, !b, !b, !b, !l // @near
    exec.launch @merge(%other, %out) -> (%out) : !b, !b, !b // @near
    exec.attention [1, 4, 4, 1, 1, 16] of f32 (%x, %k2, %k2, %x, %x, %x, %x) -> (%other, %rows) {causal, scale = 1.0 : f32, dropout = 0.0 : f32, ring = #oslo.ring<axes = <{cp}>, ranks = 3, distance = 2>} : !b, !b, !b, !b, !b, !b, !b, !b, !l // @last_hop
    exec.launch @merge(%other, %out) -> (%out) : !b, !b, !b // @merge_last

    exec.attention backward [1, 4, 4, 1, 1, 16] of f32 (%x, %x, %x, %x, %x, %x, %x, %out, %lse, %x) -> (%dq, %dk, %dv, %rows) {causal, scale = 1.0 : f32, dropout = 0.0 : f32, ring = #oslo.ring<axes = <{cp}>, ranks = 3, distance = 0>} : !b, !b, !b, !b, !b, !b, !b, !b, !l, !b, !b, !b, !b, !l
    exec.attention backward [1, 4, 4, 1, 1, 16] of f32 (%x, %k1, %k1, %x, %x, %x, %x, %out, %lse, %x) -> (%dq, %other, %dv, %rows) {causal, scale = 1.0 : f32, dropout = 0.0 : f32, ring = #oslo.ring<axes = <{cp}>, ranks = 3, distance = 1>} : !b, !b, !b, !b, !b, !b, !b, !b, !l, !b, !b, !b, !b, !l // @near
    exec.collective permute sum over <{cp}> from [2, 0, 1] 1 by 64 of f32 %other to %back : !b, !b // @near
    exec.launch @add(%back, %dk) -> (%dk) : !b, !b, !b // @near
    exec.attention backward [1, 4, 4, 1, 1, 16] of f32 (%x, %k2, %k2, %x, %x, %x, %x, %out, %lse, %x) -> (%dq, %other, %dv, %rows) {causal, scale = 1.0 : f32, dropout = 0.0 : f32, ring = #oslo.ring<axes = <{cp}>, ranks = 3, distance = 2>} : !b, !b, !b, !b, !b, !b, !b, !b, !l, !b, !b, !b, !b, !l
    exec.collective permute sum over <{cp}> from [1, 2, 0] 1 by 64 of f32 %other to %back : !b, !b // @home
    exec.launch @add(%back, %dk) -> (%dk) : !b, !b, !b // @add_last

    exec.launch @sum_rows(%dk) -> (%dw) : !b, !v
    exec.collective all_reduce sum over <{cp}> 1 by 16 of f32 %dw to %dw : !v, !v // @sum
    exec.launch @descend(%w, %dw) -> (%w) : !v, !v, !v
  }
}

// Windows over an image whose rows lie on three ranks and whose columns lie on
// two, and then a trade of rows for channels. Each further run spoils the line
// that its mark names.

// RUN: oslo-opt %s --exec-allocate --exec-check -o /dev/null

// DEFINE: %{refused} = not oslo-opt --exec-allocate --exec-check 2>&1 | FileCheck %s --check-prefix

// RUN: sed '/@above$/s/\[2, 0, 1\]/[1, 2, 0]/' %s | %{refused} NEIGHBOUR
// NEIGHBOUR: error: 'exec.launch' op on stage 0 has a halo from the wrong neighbour over h

// RUN: sed '/@slide$/{s/%%wide/%%x/; s/!wide/!tile/; s/padding \[0/padding [1/}' %s | %{refused} NO_HALO
// NO_HALO: error: 'exec.launch' op on stage 0 lacks a halo over h: its windows reach from -1 to 4 in a tile of 4

// RUN: sed '/@above$/s/{oslo.halo}//' %s | %{refused} VISITOR
// VISITOR: mixes shardings over h: oslo.concat takes what is replicated, split

// RUN: sed '/@trade$/d; /@filter$/s/%%traded/%%rows/' %s | %{refused} DROPPED
// DROPPED: error: 'exec.launch' op on stage 0 mixes shardings over h

// RUN: sed '/@trade$/s/{h}/{dp}/' %s | %{refused} REPLICAS
// REPLICAS: error: 'exec.collective' op on stage 0 takes what is replicated over dp, wanted it split

// RUN: sed '/@trade$/s/3 by 32/6 by 16/' %s | %{refused} DIMENSION
// DIMENSION: error: 'exec.launch' op on stage 0 mixes shardings over h

// The filter's gradient is a partial sum over w, and a shard along h.
// RUN: sed '/@sum$/d' %s | %{refused} UNSUMMED
// UNSUMMED: uses a partial sum over w as a value
// RUN: sed '/@sum$/s/{w}/{h, w}/' %s | %{refused} SHARDS
// SHARDS: takes what is split over h, wanted it to be a partial sum

!b = !exec.buffer<384>
!e = !exec.buffer<96>
!v = !exec.buffer<8>
!tile = tensor<6x4x4xf32>
!edge = tensor<6x1x4xf32>
!wide = tensor<6x5x4xf32>
!rows = tensor<3x2x4x4xf32>
!w = tensor<2xf32>

exec.program @tiles for cpu mesh <pp = 1, dp = 3, mb = 1, tp = 1, microbatch = 1, h = 3, w = 2> optimizer sgd {
  exec.kernel @last_row {
  ^bb0(%x: !tile):
    %row = oslo.slice %x dim 1 from 3 : (!tile) -> !edge
    oslo.yield %row : !edge
  }
  exec.kernel @pool {
  ^bb0(%above: !edge, %x: !tile):
    %wide = oslo.concat %above, %x dim 1 : (!edge, !tile) -> !wide
    %y = oslo.pool sum %wide taps [2, 1] strides [1, 1] padding [0, 0] dilations [1, 1] : (!wide) -> !tile // @slide
    %rows = oslo.reshape %y : (!tile) -> !rows
    oslo.yield %rows : !rows
  }
  exec.kernel @filter {
  ^bb0(%x: !rows, %w: !w):
    %y = oslo.map "rchw,c->rchw" arith.mulf(%x, %w) : (!rows, !w) -> !rows
    %sum = oslo.reduce sum "rchw->c" %y : (!rows) -> !w
    oslo.yield %sum : !w
  }
  exec.kernel @descend in_place {
  ^bb0(%w: !w, %g: !w):
    %new = oslo.map "a,a->a" arith.subf(%w, %g) : (!w, !w) -> !w
    oslo.yield %new : !w
  }

  exec.stage 0 {
    %x = exec.alloc persistent : !b
    %w = exec.alloc persistent : !v
    %loss = exec.alloc persistent : <4>
    %norm = exec.alloc persistent : <4>
    %edge = exec.alloc : !e
    %above = exec.alloc : !e
    %rows = exec.alloc : !b
    %traded = exec.alloc : !b
    %dw = exec.alloc : !v
    exec.input "x" tensor<6x12x8xf32> <[{}, {h}, {w}]> in %x stride 512 : !b
    exec.parameter "w" tensor<6xf32> <[{h}]> master %w compute %w {mean = 0.0 : f32, deviation = 1.0 : f32} : !v, !v
    exec.metrics %loss, %norm : !exec.buffer<4>, !exec.buffer<4>

    exec.launch @last_row(%x) -> (%edge) : !b, !e
    exec.collective permute sum over <{h}> from [2, 0, 1] 1 by 24 of f32 %edge to %above {oslo.halo} : !e, !e // @above
    exec.launch @pool(%above, %x) -> (%rows) : !e, !b, !b
    exec.collective all_to_all sum over <{h}> 3 by 32 of f32 %rows to %traded : !b, !b // @trade
    exec.launch @filter(%traded, %w) -> (%dw) : !b, !v, !v // @filter
    exec.collective all_reduce sum over <{w}> 1 by 2 of f32 %dw to %dw : !v, !v // @sum
    exec.launch @descend(%w, %dw) -> (%w) : !v, !v, !v
  }
}

// A two-layer language model over bytes, with a tied head. Nothing marks it as a
// transformer: tensor and sequence parallelism follow from the ops' indices.
//
//   oslo plan docs/examples/transformer.mlir --cluster local:4 --pin tp=2,pp=2

// b: 8 samples, s: 32 positions, d: width 64, h: 4 heads, e: 16 to a head,
// f: 192 in the MLP, v: 256 byte values.
!ids = tensor<8x32xi32>
!per_token = tensor<8x32xf32>
!stream = tensor<8x32x64xf32>
!heads = tensor<8x32x4x16xf32>
!wide = tensor<8x32x192xf32>
!logits = tensor<8x32x256xf32>
!table = tensor<256x64xf32>
!places = tensor<32x64xf32>
!scale = tensor<64xf32>
!to_heads = tensor<64x4x16xf32>
!from_heads = tensor<4x16x64xf32>
!up = tensor<64x192xf32>
!down = tensor<192x64xf32>

oslo.model @transformer version 1 {
  %ids = oslo.input "input_ids" below 256 : !ids

  %table = oslo.parameter "tokens" normal(0.0, 0.02) : !table
  %positions = oslo.parameter "positions" normal(0.0, 0.02) : !places
  %tokens = oslo.gather %table[%ids] dim 0 : (!table, !ids) -> !stream
  %range = oslo.iota : tensor<32xi32>
  %places = oslo.gather %positions[%range] dim 0 : (!places, tensor<32xi32>) -> !places
  %x0 = oslo.map "bsd,sd->bsd" arith.addf(%tokens, %places) : (!stream, !places) -> !stream

  // Layer 0: attention. Heads are a dimension of the weights, so the planner can
  // split on them.
  %norm0a = oslo.parameter "0.attention.norm" normal(1.0, 0.0) : !scale
  %wq0 = oslo.parameter "0.attention.query" normal(0.0, 0.02) : !to_heads
  %wk0 = oslo.parameter "0.attention.key" normal(0.0, 0.02) : !to_heads
  %wv0 = oslo.parameter "0.attention.value" normal(0.0, 0.02) : !to_heads
  %wo0 = oslo.parameter "0.attention.out" normal(0.0, 0.02) : !from_heads
  %a0 = oslo.norm rms %x0 scale %norm0a epsilon 1.0e-5 : (!stream, !scale) -> !stream
  %q0 = oslo.contract "bsd,dhe->bshe" %a0, %wq0 : (!stream, !to_heads) -> !heads
  %k0 = oslo.contract "bsd,dhe->bshe" %a0, %wk0 : (!stream, !to_heads) -> !heads
  %v0 = oslo.contract "bsd,dhe->bshe" %a0, %wv0 : (!stream, !to_heads) -> !heads
  %context0, %lse0 = oslo.attention causal %q0, %k0, %v0 scale 0.25
      : (!heads, !heads, !heads) -> (!heads, tensor<8x32x4xf32>)
  %attended0 = oslo.contract "bshe,hed->bsd" %context0, %wo0 : (!heads, !from_heads) -> !stream
  %y0 = oslo.map "bsd,bsd->bsd" arith.addf(%x0, %attended0) : (!stream, !stream) -> !stream

  // Layer 0: an MLP with squared ReLU.
  %norm0m = oslo.parameter "0.mlp.norm" normal(1.0, 0.0) : !scale
  %up0 = oslo.parameter "0.mlp.up" normal(0.0, 0.02) : !up
  %down0 = oslo.parameter "0.mlp.down" normal(0.0, 0.02) : !down
  %m0 = oslo.norm rms %y0 scale %norm0m epsilon 1.0e-5 : (!stream, !scale) -> !stream
  %wide0 = oslo.contract "bsd,df->bsf" %m0, %up0 : (!stream, !up) -> !wide
  %active0 = oslo.map "bsf->bsf" (%x = %wide0) : (!wide) -> !wide {
    %zero = arith.constant 0.0 : f32
    %relu = arith.maximumf %x, %zero : f32
    %square = arith.mulf %relu, %relu : f32
    oslo.yield %square : f32
  }
  %mixed0 = oslo.contract "bsf,fd->bsd" %active0, %down0 : (!wide, !down) -> !stream
  %x1 = oslo.map "bsd,bsd->bsd" arith.addf(%y0, %mixed0) : (!stream, !stream) -> !stream

  // Layer 1: attention.
  %norm1a = oslo.parameter "1.attention.norm" normal(1.0, 0.0) : !scale
  %wq1 = oslo.parameter "1.attention.query" normal(0.0, 0.02) : !to_heads
  %wk1 = oslo.parameter "1.attention.key" normal(0.0, 0.02) : !to_heads
  %wv1 = oslo.parameter "1.attention.value" normal(0.0, 0.02) : !to_heads
  %wo1 = oslo.parameter "1.attention.out" normal(0.0, 0.02) : !from_heads
  %a1 = oslo.norm rms %x1 scale %norm1a epsilon 1.0e-5 : (!stream, !scale) -> !stream
  %q1 = oslo.contract "bsd,dhe->bshe" %a1, %wq1 : (!stream, !to_heads) -> !heads
  %k1 = oslo.contract "bsd,dhe->bshe" %a1, %wk1 : (!stream, !to_heads) -> !heads
  %v1 = oslo.contract "bsd,dhe->bshe" %a1, %wv1 : (!stream, !to_heads) -> !heads
  %context1, %lse1 = oslo.attention causal %q1, %k1, %v1 scale 0.25
      : (!heads, !heads, !heads) -> (!heads, tensor<8x32x4xf32>)
  %attended1 = oslo.contract "bshe,hed->bsd" %context1, %wo1 : (!heads, !from_heads) -> !stream
  %y1 = oslo.map "bsd,bsd->bsd" arith.addf(%x1, %attended1) : (!stream, !stream) -> !stream

  // Layer 1: an MLP with squared ReLU.
  %norm1m = oslo.parameter "1.mlp.norm" normal(1.0, 0.0) : !scale
  %up1 = oslo.parameter "1.mlp.up" normal(0.0, 0.02) : !up
  %down1 = oslo.parameter "1.mlp.down" normal(0.0, 0.02) : !down
  %m1 = oslo.norm rms %y1 scale %norm1m epsilon 1.0e-5 : (!stream, !scale) -> !stream
  %wide1 = oslo.contract "bsd,df->bsf" %m1, %up1 : (!stream, !up) -> !wide
  %active1 = oslo.map "bsf->bsf" (%x = %wide1) : (!wide) -> !wide {
    %zero = arith.constant 0.0 : f32
    %relu = arith.maximumf %x, %zero : f32
    %square = arith.mulf %relu, %relu : f32
    oslo.yield %square : f32
  }
  %mixed1 = oslo.contract "bsf,fd->bsd" %active1, %down1 : (!wide, !down) -> !stream
  %x2 = oslo.map "bsd,bsd->bsd" arith.addf(%y1, %mixed1) : (!stream, !stream) -> !stream

  // Using the table again ties the weights, even across pipeline stages.
  %norm = oslo.parameter "norm" normal(1.0, 0.0) : !scale
  %last = oslo.norm rms %x2 scale %norm epsilon 1.0e-5 : (!stream, !scale) -> !stream
  %logits = oslo.contract "bsd,vd->bsv" %last, %table : (!stream, !table) -> !logits

  // Each position predicts the next byte; the last has no label, and weighs 0.
  %next = oslo.slice %ids dim 1 from 1 : (!ids) -> tensor<8x31xi32>
  %labels = oslo.pad %next dim 1 at 0 fill -100 : (tensor<8x31xi32>) -> !ids
  %weights = oslo.map "bs->bs" (%label = %labels) : (!ids) -> !per_token {
    %zero = arith.constant 0 : i32
    %counts = arith.cmpi sge, %label, %zero : i32
    %weight = arith.uitofp %counts : i1 to f32
    oslo.yield %weight : f32
  }
  %terms = oslo.cross_entropy %logits, %labels : (!logits, !ids) -> !per_token
  oslo.loss %terms weights %weights : !per_token, !per_token
}

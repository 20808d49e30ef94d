// A layer of four experts, of which each token takes two.
//
//   oslo plan docs/examples/experts.mlir --cluster local:4 --pin ep=4

!tokens = tensor<8x16x32xf32>
!scores = tensor<8x16x4xf32>
!choices = tensor<8x16x2xi32>
!gates = tensor<8x16x2xf32>
// Each sample has 16 x 2 rows, sorted by expert.
!numbers = tensor<8x1x32xi32>
!rows = tensor<8x1x32x32xf32>
!inner = tensor<8x1x32x64xf32>

oslo.model @experts version 1 {
  %x = oslo.input "x" : !tokens
  %labels = oslo.input "labels" below 32 : tensor<8x16xi32>
  %router = oslo.parameter "router" normal(0.0, 0.2) : tensor<4x32xf32>
  %up = oslo.parameter "up" normal(0.0, 0.2) : tensor<4x64x32xf32>
  %down = oslo.parameter "down" normal(0.0, 0.1) : tensor<4x32x64xf32>

  %logits = oslo.contract "bsd,ed->bse" %x, %router
      : (!tokens, tensor<4x32xf32>) -> !scores
  %odds = oslo.softmax %logits : (!scores) -> !scores
  %choices = oslo.top_k %odds : (!scores) -> !choices
  %gates = oslo.gather %odds[%choices] dim 2 batch 2
      : (!scores, !choices) -> !gates

  %places, %sources, %groups = oslo.route %choices experts 4
      : (!choices) -> (!choices, !numbers, !numbers)
  %rows = oslo.dispatch %x by %places, %sources
      : (!tokens, !choices, !numbers) -> !rows
  %row_gates = oslo.dispatch %gates by %places, %sources
      : (!gates, !choices, !numbers) -> tensor<8x1x32xf32>

  %wide = oslo.grouped_contract "bgrd,gfd->bgrf" %rows, %up by %groups
      : (!rows, tensor<4x64x32xf32>, !numbers) -> !inner
  // With the gates applied here, the experts' results need not be kept.
  %active = oslo.map "bgrf,bgr->bgrf" (%h = %wide, %gate = %row_gates)
      : (!inner, tensor<8x1x32xf32>) -> !inner {
    %tanh = math.tanh %h : f32
    %gated = arith.mulf %tanh, %gate : f32
    oslo.yield %gated : f32
  }
  %narrow = oslo.grouped_contract "bgrf,gdf->bgrd" %active, %down by %groups
      : (!inner, tensor<4x32x64xf32>, !numbers) -> !rows
  %y = oslo.combine %narrow by %places, %sources
      : (!rows, !choices, !numbers) -> !tokens

  %terms = oslo.cross_entropy %y, %labels
      : (!tokens, tensor<8x16xi32>) -> tensor<8x16xf32>
  oslo.loss %terms : tensor<8x16xf32>
}

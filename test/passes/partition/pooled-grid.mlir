// RUN: oslo-opt %s -o /dev/null --oslo-compile='cluster=local:4 pin=tp=4,tp_mode=2d,sp=1'

// After pooling there is no sequence to split. The gradient of "gates" is then
// a chain of products that add into each other, and still joins the total.
!x = tensor<4x12x16xf32>
!w = tensor<16x16xf32>
!p = tensor<4x16xf32>
!g = tensor<4x3x16xf32>
!v = tensor<3x16x16xf32>
oslo.model @pooled version 1 {
  %x = oslo.input "x" : !x
  %first = oslo.parameter "first" normal(0.0, 0.5) : !w
  %inputs = oslo.parameter "inputs" normal(0.0, 0.5) : !v
  %gates = oslo.parameter "gates" normal(0.0, 0.5) : !v
  %h = oslo.contract "bsi,oi->bso" %x, %first : (!x, !w) -> !x
  %y = oslo.contract "bsi,goi->bsgo" %h, %inputs
      : (!x, !v) -> tensor<4x12x3x16xf32>
  %sum = oslo.reduce sum "bsgo->bo" %y : (tensor<4x12x3x16xf32>) -> !p
  %g = oslo.contract "bi,goi->bgo" %sum, %gates : (!p, !v) -> !g
  %z = oslo.map "bsgo,bgo->bsgo" arith.mulf(%y, %g)
      : (tensor<4x12x3x16xf32>, !g) -> tensor<4x12x3x16xf32>
  oslo.loss %z : tensor<4x12x3x16xf32>
}

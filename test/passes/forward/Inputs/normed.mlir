// Three products, with dropout, a running mean, two outputs and a metric.

!x = tensor<8x16xf32>
!w = tensor<16x16xf32>
!row = tensor<16xf32>
!logits = tensor<8x12xf32>

oslo.model @normed version 1 {
  %x = oslo.input "x" : !x
  %y = oslo.input "y" below 12 : tensor<8xi32>
  %first = oslo.parameter "first.weight" normal(0.0, 0.3) : !w
  %second = oslo.parameter "second.weight" normal(0.0, 0.3) : !w
  %head = oslo.parameter "head.weight" normal(0.0, 0.3) : tensor<16x12xf32>
  %running = oslo.parameter "second.running" buffer normal(0.0, 0.0) : !row

  %a = oslo.contract "bd,df->bf" %x, %first : (!x, !w) -> !x
  oslo.output "hidden" %a stored [8, 4, 4] optional : !x
  %dropped = oslo.dropout %a rate 0.5 site 0 : (!x) -> !x

  %b = oslo.contract "bd,df->bf" %dropped, %second : (!x, !w) -> !x
  oslo.update %running to %b : !row, !x
  %centred = oslo.map "bf,f->bf" arith.subf(%b, %running) : (!x, !row) -> !x
  %c = oslo.mode %b, %centred : !x

  %logits = oslo.contract "bd,dc->bc" %c, %head : (!x, tensor<16x12xf32>) -> !logits
  oslo.output "logits" %logits : !logits
  %best = oslo.top_k %logits : (!logits) -> tensor<8x1xi32>
  %hits = oslo.map "bk,b->bk" (%chosen = %best, %label = %y)
      : (tensor<8x1xi32>, tensor<8xi32>) -> tensor<8x1xf32> {
    %same = arith.cmpi eq, %chosen, %label : i32
    %hit = arith.uitofp %same : i1 to f32
    oslo.yield %hit : f32
  }
  oslo.metric "accuracy" %hits : tensor<8x1xf32>
  %terms = oslo.cross_entropy %logits, %y : (!logits, tensor<8xi32>) -> tensor<8xf32>
  oslo.loss %terms : tensor<8xf32>
}

// DEFINE: %{normed} = %S/../forward/Inputs/normed.mlir

// Training sees none of what only evaluation needs.
// RUN: oslo-opt %{normed} --oslo-segment | FileCheck %s --check-prefix=TRAIN \
// RUN:   --implicit-check-not="{{oslo.(mode |output|metric|top_k)|arith.subf|module @}}"
// TRAIN: oslo.dropout
// TRAIN: oslo.update

// RUN: oslo-opt %{normed} --oslo-segment=forward-only --oslo-autodiff \
// RUN:   | FileCheck %s --check-prefix=PORTS
// PORTS-LABEL: module @evaluate
// PORTS:         #oslo.port<loss 0>{{.*}}<loss 1>{{.*}}<loss 2>{{.*}}<loss 3>
// PORTS:         oslo.model {{.*}} oslo.means = ["loss", "accuracy"]
// PORTS:           oslo.call @first({{.*}} {oslo.follows = 0
// PORTS-NEXT:      oslo.call @second({{.*}} {oslo.follows = 1
// PORTS-NEXT:      oslo.call @loss({{.*}} {oslo.follows = 2
// PORTS-LABEL: module @predict
// PORTS:         oslo.segment @first
// PORTS-NEXT:      #oslo.port<result 0>{{.*}}<output 0>
// PORTS:         oslo.segment @head
// PORTS-NEXT:      #oslo.port<output 1>

// Only the first call of training holds "shift", so the last gets it as an edge.
// The output needs no call beyond the first.
// RUN: oslo-opt %s --oslo-segment=forward-only | FileCheck %s --check-prefix=RELAY
// RELAY-LABEL: module @evaluate
// RELAY:         %[[SHIFT:.*]] = oslo.parameter "shift"
// RELAY:         %[[FIRST:.*]]:2 = oslo.call {{.*}}%[[SHIFT]]{{.*}} {oslo.follows = 0
// RELAY-NEXT:    oslo.call @loss(%[[FIRST]]#0, %{{[0-9]+}}, %[[FIRST]]#1) {oslo.follows = 1
// RELAY-LABEL: module @predict
// RELAY:         oslo.call {{.*}} {oslo.follows = 0
// RELAY-NEXT:    oslo.yield

// So its second stage has nothing to do.
// RUN: oslo-opt %s --oslo-compile="cluster=local:2 pin=pp=2 forward-only" \
// RUN:   | FileCheck %s --check-prefix=IDLE
// IDLE:     to predict
// IDLE:     exec.output 0 "inner"
// IDLE-NOT: exec.transfer

// A follower that cannot be had leaves the reason, and training goes on.
// RUN: sed '/@shifted$/s/%%shift)/%%other)/' %s \
// RUN:   | oslo-opt --oslo-segment=forward-only | FileCheck %s --check-prefix=UNHELD
// UNHELD:     oslo.cannot_evaluate = "that reads the parameter 'shift', which training does not hold; run oslo evaluate
// UNHELD-NOT: module @evaluate
// UNHELD:     module @predict

// RUN: sed '/oslo.output/s/%%b /%%mixed /' %s \
// RUN:   | oslo-opt --oslo-compile="cluster=local:1 pin=microbatch=2 forward-only" \
// RUN:   | FileCheck %s --check-prefix=MIXES
// MIXES:     oslo.cannot_predict = "{{.*}} rules out micro-batches; run oslo predict
// MIXES:     to evaluate
// MIXES-NOT: to predict

!x = tensor<4x8xf32>
!w = tensor<8x8xf32>
!row = tensor<8xf32>

oslo.model @relayed version 1 {
  %x = oslo.input "x" : !x
  %first = oslo.parameter "first" normal(0.0, 1.0) : !w
  %second = oslo.parameter "second" normal(0.0, 1.0) : !w
  %shift = oslo.parameter "shift" frozen normal(0.0, 1.0) : !row
  %other = oslo.parameter "other" frozen normal(0.0, 1.0) : !row
  %a = oslo.contract "bd,df->bf" %x, %first : (!x, !w) -> !x
  %b = oslo.map "bf,f->bf" arith.addf(%a, %shift) : (!x, !row) -> !x // @shifted
  %top = oslo.reduce max "bf->f" %b : (!x) -> !row
  %mixed = oslo.map "bf,f->bf" arith.subf(%b, %top) : (!x, !row) -> !x
  oslo.output "inner" %b : !x
  %c = oslo.contract "bd,df->bf" %b, %second : (!x, !w) -> !x
  %d = oslo.map "bf,f->bf" arith.subf(%c, %shift) : (!x, !row) -> !x
  %y = oslo.mode %c, %d : !x
  oslo.loss %y : !x
}

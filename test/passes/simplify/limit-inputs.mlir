// RUN: oslo-opt %s --oslo-limit-inputs | FileCheck %s

// CHECK: oslo.input "ids" below 9 :
// CHECK: oslo.input "labels" below 7 or -100 :
// CHECK: oslo.input "columns" :
// CHECK: oslo.input "signed" :
!i = tensor<6x5xi32>
!t = tensor<6x5xf32>
!table = tensor<9x7xf32>
!rows = tensor<6x5x7xf32>
oslo.model @limits version 1 {
  %ids = oslo.input "ids" : !i
  %labels = oslo.input "labels" : !i
  %columns = oslo.input "columns" : !i
  %signed = oslo.input "signed" : !i
  %table = oslo.parameter "table" normal(0.0, 1.0) : !table
  %logits = oslo.gather %table[%ids] dim 0 : (!table, !i) -> !rows

  %padded = oslo.pad %labels dim 1 at 0 fill -100 : (!i) -> tensor<6x6xi32>
  %next = oslo.slice %padded dim 1 from 1 : (tensor<6x6xi32>) -> !i
  %terms = oslo.cross_entropy %logits, %next : (!rows, !i) -> !t
  %counted = oslo.map "bs->bs" (%label = %next) : (!i) -> !t {
    %ignored = arith.constant -100 : i32
    %counts = arith.cmpi ne, %label, %ignored : i32
    %weight = arith.uitofp %counts : i1 to f32
    oslo.yield %weight : f32
  }

  // One column says nothing of the others.
  %column = oslo.slice %columns dim 1 from 0 : (!i) -> tensor<6x1xi32>
  %looked_up = oslo.gather %table[%column] dim 0 : (!table, tensor<6x1xi32>) -> tensor<6x1x7xf32>

  // This model expects negative labels.
  %other = oslo.cross_entropy %logits, %signed : (!rows, !i) -> !t
  %valid = oslo.map "bs->bs" (%label = %signed) : (!i) -> !t {
    %zero = arith.constant 0 : i32
    %counts = arith.cmpi sge, %label, %zero : i32
    %weight = arith.uitofp %counts : i1 to f32
    oslo.yield %weight : f32
  }
  oslo.loss %terms, %other weights %counted, %valid : !t, !t, !t, !t
}

oslo.model @stored version 1 {
  %x = oslo.input "x" : tensor<4x3xf32>
  %y = oslo.input "y" below 2 : tensor<4xi32>
  %first = oslo.parameter "first" normal(0.0, 0.5) : tensor<3x4xf32>
  %second = oslo.parameter "second" normal(0.0, 0.5) : tensor<4x2xf32>
  %0 = oslo.contract "bi,ih->bh" %x, %first : (tensor<4x3xf32>, tensor<3x4xf32>) -> tensor<4x4xf32>
  %1 = oslo.map "bh->bh" math.tanh(%0) {oslo.name = "hidden"} : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = oslo.contract "bh,hc->bc" %1, %second : (tensor<4x4xf32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  %3 = oslo.cross_entropy %2, %y : (tensor<4x2xf32>, tensor<4xi32>) -> tensor<4xf32>
  oslo.loss %3 : tensor<4xf32>
}

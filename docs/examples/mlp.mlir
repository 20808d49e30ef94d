// A classifier with one hidden layer. A model is written for one device and one
// whole batch, here of 32 samples; Oslo adds the gradients and the parallelism.
//
//   oslo plan docs/examples/mlp.mlir --cluster local:4

!features = tensor<32x64xf32>
!hidden = tensor<32x256xf32>
!logits = tensor<32x10xf32>

oslo.model @mlp version 1 {
  // The data file holds tensors of these names, samples first.
  %features = oslo.input "features" : !features
  %labels = oslo.input "labels" below 10 : tensor<32xi32>

  // Without a weights file, each starts from normal(mean, deviation).
  %up = oslo.parameter "up.weight" normal(0.0, 0.125) : tensor<64x256xf32>
  %bias = oslo.parameter "up.bias" normal(0.0, 0.0) : tensor<256xf32>
  %down = oslo.parameter "down.weight" normal(0.0, 0.0625) : tensor<256x10xf32>

  // Letters name dimensions, as in einsum.
  %wide = oslo.contract "bd,df->bf" %features, %up
      : (!features, tensor<64x256xf32>) -> !hidden

  // A map applies scalar code to each element: here a bias, then ReLU.
  %active = oslo.map "bf,f->bf" (%x = %wide, %b = %bias)
      : (!hidden, tensor<256xf32>) -> !hidden {
    %zero = arith.constant 0.0 : f32
    %sum = arith.addf %x, %b : f32
    %relu = arith.maximumf %sum, %zero : f32
    oslo.yield %relu : f32
  }

  %logits = oslo.contract "bf,fc->bc" %active, %down
      : (!hidden, tensor<256x10xf32>) -> !logits
  %terms = oslo.cross_entropy %logits, %labels
      : (!logits, tensor<32xi32>) -> tensor<32xf32>

  // The loss is the mean of its terms.
  oslo.loss %terms : tensor<32xf32>
}

// RUN: oslo-opt %s -split-input-file -verify-diagnostics

func.func @terms_missing(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{wanted 2 terms and then '->'}}
  %0 = oslo.map "ab->ab" arith.addf(%x, %x) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @wrong_rank(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{names 1 indices in "a"}}
  %0 = oslo.map "a->ab" math.exp(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @repeated_index(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{wanted distinct letters}}
  %0 = oslo.map "aa->ab" math.exp(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @two_extents(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{gives index 'b' the extents 3 and 2}}
  %0 = oslo.map "ab->ba" math.exp(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @map_drops_index(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{drops index 'b'}}
  %0 = oslo.map "ab->a" math.exp(%x) : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @no_derivative(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has no known derivative}}
  %0 = oslo.map "ab->ab" math.cbrt(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @unknown_short_body(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{unknown op 'math.gelu'}}
  %0 = oslo.map "ab->ab" math.gelu(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @dynamic_shape(%x: tensor<?xf32>) {
  // expected-error @+1 {{statically shaped tensor}}
  %0 = oslo.softmax %x : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @lone_index(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has index 'c' in one tensor}}
  %0 = oslo.contract "ab,ac->b" %x, %x : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @mixed_product(%x: tensor<2x3xf32>, %y: tensor<2x3xbf16>) {
  // expected-error @+1 {{multiplies 'f32' by 'bf16'}}
  %0 = oslo.contract "ab,ab->a" %x, %y : (tensor<2x3xf32>, tensor<2x3xbf16>) -> tensor<2xf32>
  return
}

// -----

func.func @reduce_reorders(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{out of order}}
  %0 = oslo.reduce sum "ab->ba" %x : (tensor<2x3xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @reshape_count(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{turns 6 of 'f32' into 5}}
  %0 = oslo.reshape %x : (tensor<2x3xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @slice_past_end(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has 2 elements from 2 on, in a dimension of 3}}
  %0 = oslo.slice %x dim 1 from 2 : (tensor<2x3xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @no_such_dimension(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{dimension 2 of a tensor of rank 2}}
  %0 = oslo.pad %x dim 2 at 0 : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @concat_extent(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{joins 6 elements into a dimension of 7}}
  %0 = oslo.concat %x, %x dim 1 : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x7xf32>
  return
}

// -----

func.func @gather_shape(%x: tensor<2x3xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{positions give 'tensor<4x3xf32>'}}
  %0 = oslo.gather %x[%i] dim 0 : (tensor<2x3xf32>, tensor<4xi32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @iota_rank() {
  // expected-error @+1 {{wanted a vector of i32}}
  %0 = oslo.iota : tensor<2x2xi32>
  return
}

// -----

func.func @norm_scale(%x: tensor<2x3xf32>, %s: tensor<2xf32>) {
  // expected-error @+1 {{wanted a vector of 3}}
  %0 = oslo.norm rms %x scale %s epsilon 0.1 : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @label_count(%x: tensor<2x3xf32>, %l: tensor<3xi32>) {
  // expected-error @+1 {{wanted one label for each row}}
  %0 = oslo.cross_entropy %x, %l : (tensor<2x3xf32>, tensor<3xi32>) -> tensor<3xf32>
  return
}

// -----

func.func @dropout_rate(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{wanted at least 0 and below 1}}
  %0 = oslo.dropout %x rate 1.0 site 0 : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @attention_heads(%q: tensor<1x2x4x8xf32>, %k: tensor<1x2x2x8xf32>) {
  // expected-error @+1 {{for its key or value, wanted 'tensor<1x2x4x8xf32>'}}
  %0:2 = oslo.attention %q, %k, %k scale 1.0 : (tensor<1x2x4x8xf32>, tensor<1x2x2x8xf32>, tensor<1x2x2x8xf32>) -> (tensor<1x2x4x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @ring_distance(%q: tensor<1x4x1x8xf32>) {
  // expected-error @+1 {{has distance 2 in a ring of 2 ranks, wanted 2 or more ranks and a distance below that}}
  %0:2 = oslo.attention %q, %q, %q scale 1.0 {ring = #oslo.ring<axes = <{cp}>, ranks = 2, distance = 2>} : (tensor<1x4x1x8xf32>, tensor<1x4x1x8xf32>, tensor<1x4x1x8xf32>) -> (tensor<1x4x1x8xf32>, tensor<1x4x1xf32>)
  return
}

// -----

func.func @ring_stripes(%q: tensor<1x4x1x8xf32>) {
  // expected-error @+1 {{has 4 keys, but stripes of shards of 5 on 2 ranks}}
  %0:2 = oslo.attention %q, %q, %q scale 1.0 {ring = #oslo.ring<axes = <{cp}>, ranks = 2, distance = 0, striped = 5>} : (tensor<1x4x1x8xf32>, tensor<1x4x1x8xf32>, tensor<1x4x1x8xf32>) -> (tensor<1x4x1x8xf32>, tensor<1x4x1xf32>)
  return
}

// -----

func.func @ring_window(%q: tensor<1x4x1x8xf32>) {
  // expected-error @+1 {{has a window over stripes with padding}}
  %0:2 = oslo.attention window 2 %q, %q, %q scale 1.0 {ring = #oslo.ring<axes = <{cp}>, ranks = 2, distance = 0, striped = 3>} : (tensor<1x4x1x8xf32>, tensor<1x4x1x8xf32>, tensor<1x4x1x8xf32>) -> (tensor<1x4x1x8xf32>, tensor<1x4x1xf32>)
  return
}

// -----

oslo.model @ring version 1 {
  %q = oslo.input "q" : tensor<1x4x1x8xf32>
  // expected-error @+1 {{has a ring in a model, which is written for one device; pin cp instead}}
  %0:2 = oslo.attention %q, %q, %q scale 1.0 {ring = #oslo.ring<axes = <{cp}>, ranks = 2, distance = 0>} : (tensor<1x4x1x8xf32>, tensor<1x4x1x8xf32>, tensor<1x4x1x8xf32>) -> (tensor<1x4x1x8xf32>, tensor<1x4x1xf32>)
  oslo.loss %0#0 : tensor<1x4x1x8xf32>
}

// -----

func.func @attention_window(%q: tensor<1x2x4x8xf32>, %k: tensor<1x3x4x8xf32>) {
  // expected-error @+1 {{has 2 queries and 3 keys, but a window or documents need as many of each}}
  %0:2 = oslo.attention window 2 %q, %k, %k scale 1.0 : (tensor<1x2x4x8xf32>, tensor<1x3x4x8xf32>, tensor<1x3x4x8xf32>) -> (tensor<1x2x4x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @attention_documents(%q: tensor<1x2x4x8xf32>, %d: tensor<2xi32>) {
  // expected-error @+1 {{for its documents, wanted 'tensor<1x2xi32>'}}
  %0:2 = oslo.attention %q, %q, %q documents %d scale 1.0 : (tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<2xi32>) -> (tensor<1x2x4x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @attention_bias_indices(%q: tensor<1x2x4x8xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{has a bias along "kh", wanted some of "bhqk", in that order and with k}}
  %0:2 = oslo.attention %q, %q, %q bias %b along "kh" scale 1.0 : (tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<2x4xf32>) -> (tensor<1x2x4x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @attention_bias_type(%q: tensor<1x2x4x8xf32>, %b: tensor<4x2xbf16>) {
  // expected-error @+1 {{for its bias, wanted 'tensor<4x2xf32>'}}
  %0:2 = oslo.attention %q, %q, %q bias %b along "hk" scale 1.0 : (tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<4x2xbf16>) -> (tensor<1x2x4x8xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @attention_bias_grad(%q: tensor<1x2x4x8xf32>, %l: tensor<1x2x4xf32>) {
  // expected-error @+1 {{has no bias, but its indices or its gradient}}
  %0:4 = oslo.attention_grad %q, %q, %q scale 1.0 gave %q, %l grad %q : (tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<1x2x4xf32>, tensor<1x2x4x8xf32>) -> (tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<2xf32>)
  return
}

// -----

func.func @gather_multiple(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{no multiple of}}
  %0 = oslo.collective all_gather %x over <{tp}> dim 1 : (tensor<2x3xf32>) -> tensor<2x7xf32>
  return
}

// -----

func.func @collective_in_time(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{wanted one or more axes other than pp and mb}}
  %0 = oslo.collective all_reduce %x over <{mb}> : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @setting_type() {
  // expected-error @+1 {{wanted 'f32'}}
  %0 = oslo.setting learning_rate : i32
  return
}

// -----

// expected-error @+1 {{has version 2, but this release reads version 1}}
oslo.model @future version 2 {
  %x = oslo.input "x" : tensor<2x3xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<2x3xf32>
  oslo.loss %x : tensor<2x3xf32>
}

// -----

// expected-error @+1 {{needs at least one input and one parameter}}
oslo.model @no_parameter version 1 {
  %x = oslo.input "x" : tensor<2x3xf32>
  oslo.loss %x : tensor<2x3xf32>
}

// -----

oslo.model @name_twice version 1 {
  %x = oslo.input "x" : tensor<2x3xf32>
  // expected-error @+1 {{repeats the name "x"}}
  %w = oslo.parameter "x" normal(0.0, 1.0) : tensor<2x3xf32>
  oslo.loss %x : tensor<2x3xf32>
}

// -----

oslo.model @two_batches version 1 {
  %x = oslo.input "x" : tensor<2x3xf32>
  // expected-error @+1 {{has 5 samples, but the loss has 2}}
  %y = oslo.input "y" : tensor<5xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<2x3xf32>
  oslo.loss %x : tensor<2x3xf32>
}

// -----

oslo.model @stored_count version 1 {
  %x = oslo.input "x" : tensor<2x3xf32>
  // expected-error @+1 {{but has 6 elements}}
  %w = oslo.parameter "w" normal(0.0, 1.0) stored [7] : tensor<2x3xf32>
  oslo.loss %x : tensor<2x3xf32>
}

// -----

oslo.model @axis_twice version 1 {
  // expected-error @+1 {{layout uses axis tp twice}}
  %x = oslo.input "x" layout <[{tp}, {}] sum {tp}> : tensor<2x3xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<2x3xf32>
  oslo.loss %x : tensor<2x3xf32>
}

// -----

oslo.model @no_segment version 1 {
  %x = oslo.input "x" : tensor<2x3xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<2x3xf32>
  // expected-error @+1 {{is not for a model}}
  %y = oslo.call @gone(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  oslo.loss %y : tensor<2x3xf32>
}

// -----

func.func @batch_past_dim(%x: tensor<2x3xf32>, %at: tensor<4xi32>) {
  // expected-error @+1 {{has 1 batch dimensions, but indexes dimension 0}}
  %0 = oslo.gather %x[%at] dim 0 batch 1 : (tensor<2x3xf32>, tensor<4xi32>) -> tensor<3xf32>
  return
}

// -----

func.func @other_batch(%x: tensor<2x3xf32>, %at: tensor<4xi32>) {
  // expected-error @+1 {{wanted the first 1 extents of 'tensor<2x5xf32>'}}
  %0 = oslo.scatter_max %x at %at dim 1 batch 1 : (tensor<2x3xf32>, tensor<4xi32>) -> tensor<2x5xf32>
  return
}

// -----

func.func @narrow_constant() {
  // expected-error @+1 {{holds 'bf16', wanted f32, i32 or i1}}
  %0 = oslo.constant dense<[1.0, 2.0]> : tensor<2xbf16>
  return
}

// -----

func.func @sparse_constant() {
  // expected-error @+1 {{holds no dense data}}
  %0 = oslo.constant sparse<[[0]], [1.0]> : tensor<2xf32>
  return
}

// -----

func.func @cumsum_past_rank(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{sums along dimension 2 of a tensor of rank 2}}
  %0 = oslo.cumsum %x dim 2 : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @cumsum_of_booleans(%x: tensor<2xi1>) {
  // expected-error @+1 {{sums i1, wanted floats or i32}}
  %0 = oslo.cumsum %x dim 0 : (tensor<2xi1>) -> tensor<2xi1>
  return
}

// -----

func.func @stop_and_convert(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{yields 'tensor<2x3xf16>', wanted 'tensor<2x3xf32>'}}
  %0 = oslo.stop_gradient %x : (tensor<2x3xf32>) -> tensor<2x3xf16>
  return
}

// -----

func.func @permute_beyond_its_group(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has the sources [0, 2], wanted each rank of its group once}}
  %0 = oslo.collective permute %x over <{cp}> from [0, 2] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @all_to_all_of_its_rows(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{splits dimension 0 of 'tensor<2x3xf32>', wanted one behind its rows}}
  %0 = oslo.collective all_to_all %x over <{cp}> : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @more_choices_than_experts(%c: tensor<2x4x3xi32>) {
  // expected-error @+1 {{takes 3 choices among 2 experts}}
  %0:3 = oslo.route %c experts 2
      : (tensor<2x4x3xi32>) -> (tensor<2x4x3xi32>, tensor<2x1x12xi32>, tensor<2x1x12xi32>)
  return
}

// -----

func.func @dispatch_without_route(%x: tensor<2x4xf32>, %p: tensor<2x4x1xi32>, %s: tensor<2x1x4xi32>) {
  // expected-error @+1 {{wanted the first two results of one oslo.route}}
  %0 = oslo.dispatch %x by %p, %s
      : (tensor<2x4xf32>, tensor<2x4x1xi32>, tensor<2x1x4xi32>) -> tensor<2x1x4xf32>
  return
}

// -----

func.func @experts_not_first(%x: tensor<2x1x4x3xf32>, %w: tensor<3x8x5xf32>, %g: tensor<2x1x4xi32>) {
  // expected-error @+1 {{has indices "bgrd,dgf->bgrf", wanted the likes of}}
  %0 = oslo.grouped_contract "bgrd,dgf->bgrf" %x, %w by %g
      : (tensor<2x1x4x3xf32>, tensor<3x8x5xf32>, tensor<2x1x4xi32>) -> tensor<2x1x4x5xf32>
  return
}

// -----

func.func @groups_of_other_rows(%x: tensor<2x1x4x3xf32>, %w: tensor<8x3x5xf32>, %g: tensor<2x1x6xi32>) {
  // expected-error @+1 {{gives index 'r' the extents 4 and 6}}
  %0 = oslo.grouped_contract "bgrd,gdf->bgrf" %x, %w by %g
      : (tensor<2x1x4x3xf32>, tensor<8x3x5xf32>, tensor<2x1x6xi32>) -> tensor<2x1x4x5xf32>
  return
}

// -----

func.func @one_side_of_marks(%x: tensor<2x4x3xf32>, %m: tensor<2x4xi32>) {
  // expected-error @+1 {{has marks, so it wanted to be an all-to-all with two}}
  %0 = oslo.collective all_to_all %x over <{ep}> dim 1 where %m
      : (tensor<2x4x3xf32>, tensor<2x4xi32>) -> tensor<2x4x3xf32>
  return
}

// -----

oslo.model @output_without_samples version 1 {
  %x = oslo.input "x" : tensor<4x6xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<6xf32>
  // expected-error @+1 {{has 6 samples, wanted 4}}
  oslo.output "w" %w : tensor<6xf32>
  oslo.loss %x : tensor<4x6xf32>
}

// -----

oslo.model @output_stored_across_samples version 1 {
  %x = oslo.input "x" : tensor<4x6xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<6xf32>
  // expected-error @+1 {{is stored as [2, 12], wanted 24 elements in 4 samples}}
  oslo.output "y" %x stored [2, 12] : tensor<4x6xf32>
  oslo.loss %x : tensor<4x6xf32>
}

// -----

oslo.model @next_token_of_nothing version 1 {
  %x = oslo.input "x" : tensor<4x6xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<6xf32>
  // expected-error @+1 {{is a next token, wanted the input that it feeds}}
  oslo.output "y" %x next_token : tensor<4x6xf32>
  oslo.loss %x : tensor<4x6xf32>
}

// -----

oslo.model @output_named_twice version 1 {
  %x = oslo.input "x" : tensor<4x6xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<6xf32>
  oslo.output "y" %x : tensor<4x6xf32>
  // expected-error @+1 {{repeats the name "y"}}
  oslo.output "y" %x : tensor<4x6xf32>
  oslo.loss %x : tensor<4x6xf32>
}

// -----

oslo.model @scalar_metric version 1 {
  %x = oslo.input "x" : tensor<4x6xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<6xf32>
  %s = oslo.reduce sum "ab->" %x : (tensor<4x6xf32>) -> tensor<f32>
  // expected-error @+1 {{has a scalar, wanted the samples first}}
  oslo.metric "m" %s : tensor<f32>
  oslo.loss %x : tensor<4x6xf32>
}

// -----

oslo.model @metric_with_other_weights version 1 {
  %x = oslo.input "x" : tensor<4x6xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<6xf32>
  // expected-error @+1 {{has weights of 'tensor<6xf32>' for terms of}}
  oslo.metric "m" %x weights %w : tensor<4x6xf32>, tensor<6xf32>
  oslo.loss %x : tensor<4x6xf32>
}

// -----

oslo.model @metric_named_loss version 1 {
  %x = oslo.input "x" : tensor<4x6xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<6xf32>
  // expected-error @+1 {{is named as the loss is}}
  oslo.metric "loss" %x : tensor<4x6xf32>
  oslo.loss %x : tensor<4x6xf32>
}

// -----

// expected-error @+1 {{is forward-only, wanted it to end in an empty oslo.yield}}
oslo.model @forward_only_with_a_loss version 1 attributes {oslo.entry = "predict"} {
  %x = oslo.input "x" : tensor<4x6xf32>
  %w = oslo.parameter "w" normal(0.0, 1.0) : tensor<6xf32>
  oslo.loss %x : tensor<4x6xf32>
}

//===- TensorOps.td - Ops that compute ---------------------*- tablegen -*-===//

class Oslo_Primitive<string mnemonic, list<Trait> traits = []>
    : Oslo_Op<mnemonic, traits # [Pure,
        DeclareOpInterfaceMethods<ShardableOp>,
        DeclareOpInterfaceMethods<DifferentiableOp>,
        DeclareOpInterfaceMethods<CostedOp>]> {
  let results = (outs Oslo_Tensor:$result);
}

class Oslo_Composite<string mnemonic>
    : Oslo_Op<mnemonic, [Pure, DeclareOpInterfaceMethods<DifferentiableOp>,
                         DeclareOpInterfaceMethods<ExpandableOp>]> {
  let results = (outs Oslo_FloatTensor:$result);
}

//===----------------------------------------------------------------------===//
// Primitives
//===----------------------------------------------------------------------===//

def Oslo_MapOp : Oslo_Primitive<"map", [IsolatedFromAbove, SingleBlock]> {
  let summary = "Elementwise function, with broadcasts and transposes";
  let description = [{
    `indices` names each operand's and the result's dimensions, as in
    `"bsd,d->bsd"`; the result has every index. The body holds `arith`, `math`
    and `oslo.setting` ops on f32, i32 and i1: narrower floats are widened as
    they are read, and the result is rounded to its element type. A body of one
    op may be given by its name: `oslo.map "bd,d->bd" arith.addf(%x, %bias)`.
  }];
  let arguments = (ins StrAttr:$indices, Variadic<Oslo_Tensor>:$inputs);
  let regions = (region SizedRegion<1>:$region);
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    Indices getParsedIndices() { return Indices(getIndices()); }
    ::mlir::Value getYielded() { return getBody()->back().getOperand(0); }
  }];
}

def Oslo_ContractOp : Oslo_Primitive<"contract"> {
  let summary = "Sum of products over named indices";
  let description = [{
    `"bsd,df->bsf"` sums over `d`, in f32. Each index is in at least two of the
    three tensors. With `into`, the sum is added to that tensor, in its buffer.
  }];
  let arguments = (ins StrAttr:$indices, Oslo_FloatTensor:$lhs,
                       Oslo_FloatTensor:$rhs, Optional<Oslo_FloatTensor>:$into);
  let assemblyFormat = "$indices $lhs `,` $rhs (`into` $into^)? " # signature;
  let extraClassDeclaration = [{
    Indices getParsedIndices() { return Indices(getIndices()); }
  }];
}

def Oslo_ReduceOp : Oslo_Primitive<"reduce"> {
  let summary = "Sum or maximum, in f32, over the indices that the result lacks";
  let description = [{ The remaining indices keep their order. }];
  let arguments = (ins Oslo_Reduction:$kind, StrAttr:$indices,
                       Oslo_FloatTensor:$input);
  let assemblyFormat = "$kind $indices $input " # signature;
  let extraClassDeclaration = [{
    Indices getParsedIndices() { return Indices(getIndices()); }
  }];
}

def Oslo_ReshapeOp : Oslo_Primitive<"reshape"> {
  let summary = "The same row-major elements in another shape";
  let arguments = (ins Oslo_Tensor:$input);
  let assemblyFormat = "$input " # signature;
  let hasFolder = 1;
}

def Oslo_SliceOp : Oslo_Primitive<"slice"> {
  let summary = "The elements from `start` on, along one dimension";
  let arguments = (ins Oslo_Tensor:$input, Oslo_Natural:$dim,
                       Oslo_Natural:$start);
  let assemblyFormat = "$input `dim` $dim `from` $start " # signature;
}

def Oslo_PadOp : Oslo_Primitive<"pad"> {
  let summary = "Places a tensor at `start` of one dimension, among `fill`s";
  let arguments = (ins Oslo_Tensor:$input, Oslo_Natural:$dim,
                       Oslo_Natural:$start,
                       DefaultValuedAttr<I64Attr, "0">:$fill);
  let assemblyFormat =
      "$input `dim` $dim `at` $start (`fill` $fill^)? " # signature;
}

def Oslo_ConcatOp : Oslo_Primitive<"concat"> {
  let summary = "Joins tensors along one dimension";
  let arguments = (ins Variadic<Oslo_Tensor>:$inputs, Oslo_Natural:$dim);
  let assemblyFormat = "$inputs `dim` $dim " # signature;
}

def Oslo_IotaOp : Oslo_Primitive<"iota"> {
  let summary = "The i32 vector 0, 1, 2, ...";
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Oslo_ConstantOp : Oslo_Primitive<"constant"> {
  let summary = "Dense f32, i32 or i1 data, which lies in the kernels' code";
  let arguments = (ins ElementsAttr:$value);
  let hasCustomAssemblyFormat = 1;
}

def Oslo_GatherOp : Oslo_Primitive<"gather"> {
  let summary = "Looks up positions along one dimension";
  let description = [{
    The result has the shape of `positions` in place of dimension `dim`. A
    position out of range gives zeros. Position `frozen` gets no gradient.

    The first `batch` dimensions of `positions` are those of the table, each of
    whose entries then has its own positions. They lie before `dim`, and the
    result has them once.
  }];
  let arguments = (ins Oslo_Tensor:$table, Oslo_IndexTensor:$positions,
                       Oslo_Natural:$dim, OptionalAttr<I64Attr>:$frozen,
                       DefaultValuedAttr<Oslo_Natural, "0">:$batch);
  let assemblyFormat = [{
    $table `[` $positions `]` `dim` $dim (`batch` $batch^)? (`frozen` $frozen^)?
  }] # signature;
}

class Oslo_Scatter<string mnemonic, string reduction>
    : Oslo_Primitive<mnemonic, [ScatterOp]> {
  let arguments = (ins Oslo_FloatTensor:$updates, Oslo_IndexTensor:$positions,
                       Optional<Oslo_FloatTensor>:$into, Oslo_Natural:$dim,
                       DefaultValuedAttr<Oslo_Natural, "0">:$batch);
  let assemblyFormat = [{
    $updates `at` $positions `dim` $dim (`batch` $batch^)? (`into` $into^)?
  }] # signature;
  let extraClassDeclaration =
      "Reduction getKind() { return Reduction::" # reduction # "; }";
}

def Oslo_ScatterAddOp : Oslo_Scatter<"scatter_add", "Sum"> {
  let summary = "Adds updates at positions along one dimension";
  let description = [{
    The transpose of `gather`. It adds, in f32 and in a fixed order, to zeros, or
    to `into` in that tensor's buffer. Updates at a position out of range are
    dropped.
  }];
}

def Oslo_ScatterMaxOp : Oslo_Scatter<"scatter_max", "Max"> {
  let summary = "The largest update at each position along one dimension";
  let description = [{
    As `scatter_add`, but it starts from minus infinity if there is no `into`.
    Ties share the gradient.
  }];
}

//===----------------------------------------------------------------------===//
// Sliding windows
//===----------------------------------------------------------------------===//

defvar Oslo_Sliding = (ins DenseI64ArrayAttr:$strides,
                           DenseI64ArrayAttr:$padding,
                           DenseI64ArrayAttr:$dilations);
defvar Oslo_SlidingFormat =
    " `strides` $strides `padding` $padding `dilations` $dilations ";

def Oslo_ConvolutionOp : Oslo_Primitive<"convolution"> {
  let summary = "Convolution along one to three dimensions, summed in f32";
  let description = [{
    It relates an image of [batch, groups * inputs, positions...], a filter of
    [groups * outputs, inputs, taps...] and features of
    [batch, groups * outputs, windows...]. Tap t of window w meets position
    w * stride + t * dilation - padding, and the image is zero outside. So the
    shapes tell the number of groups, and the padding at the far end.

    - `forward` gives the features of an image and a filter.
    - `transposed` gives the image of features and a filter.
    - `filter` gives the filter of an image and features.

    The last two are the gradients of the first. With `into`, the result is added
    to that tensor, in its buffer. With `channels_last`, the second dimension of
    all three tensors comes last instead.
  }];
  let arguments = !con((ins Oslo_ConvolutionKind:$kind, Oslo_FloatTensor:$lhs,
                            Oslo_FloatTensor:$rhs,
                            Optional<Oslo_FloatTensor>:$into), Oslo_Sliding,
                       (ins UnitAttr:$channels_last));
  let assemblyFormat = !strconcat(
      "$kind (`channels_last` $channels_last^)? $lhs `,` $rhs (`into` $into^)?",
      Oslo_SlidingFormat, signature);
}

def Oslo_PoolOp : Oslo_Primitive<"pool"> {
  let summary = "The sum or maximum of each window over the last dimensions";
  let description = [{
    Windows lie as in `oslo.convolution`, and taps outside the input are skipped.
    `argmax` gives, as an i32, the row-major number of the first tap that holds
    the maximum. That tap alone gets the gradient of `max`.
  }];
  let arguments = !con((ins Oslo_PoolKind:$kind, Oslo_FloatTensor:$input,
                            DenseI64ArrayAttr:$taps), Oslo_Sliding);
  let assemblyFormat =
      !strconcat("$kind $input `taps` $taps", Oslo_SlidingFormat, signature);
}

def Oslo_UnpoolOp : Oslo_Op<"unpool", [Pure,
    DeclareOpInterfaceMethods<ShardableOp>,
    DeclareOpInterfaceMethods<CostedOp>]> {
  let summary = "The gradient of `oslo.pool`";
  let description = [{
    Adds each element to all taps of its window, or to the `chosen` one.
  }];
  let arguments = !con((ins Oslo_FloatTensor:$input,
                            Optional<Oslo_IndexTensor>:$chosen,
                            DenseI64ArrayAttr:$taps), Oslo_Sliding);
  let results = (outs Oslo_FloatTensor:$result);
  let assemblyFormat = !strconcat("$input (`at` $chosen^)? `taps` $taps",
                                  Oslo_SlidingFormat, signature);
}

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

def Oslo_SettingOp : Oslo_Op<"setting", [Pure]> {
  let summary = "A scalar that the runtime supplies, for the body of a map";
  let arguments = (ins Oslo_Setting:$kind);
  let results = (outs AnyTypeOf<[I32, F32]>:$result);
  let assemblyFormat = "$kind attr-dict `:` type($result)";
}

//===----------------------------------------------------------------------===//
// Composites
//===----------------------------------------------------------------------===//

def Oslo_NormOp : Oslo_Composite<"norm"> {
  let summary = "Layer or RMS norm over the last dimension";
  let arguments = (ins Oslo_NormKind:$kind, Oslo_FloatTensor:$input,
                       Oslo_FloatTensor:$scale, Optional<Oslo_FloatTensor>:$bias,
                       F32Attr:$epsilon);
  let assemblyFormat = [{
    $kind $input `scale` $scale (`bias` $bias^)? `epsilon` $epsilon
  }] # signature;
}

def Oslo_MeanOp : Oslo_Composite<"mean"> {
  let summary = "The f32 mean over the indices that the result lacks";
  let description = [{
    The remaining indices keep their order. A sum of n elements is divided by
    n - `correction`. With `over_samples`, the first index is the batch, and the
    rows that pad a short batch do not count.
  }];
  let arguments = (ins StrAttr:$indices, Oslo_FloatTensor:$input,
                       DefaultValuedAttr<Oslo_Natural, "0">:$correction,
                       UnitAttr:$over_samples);
  let assemblyFormat = [{
    $indices $input (`correction` $correction^)?
    (`over_samples` $over_samples^)?
  }] # signature;
  let extraClassDeclaration = [{
    Indices getParsedIndices() { return Indices(getIndices()); }
  }];
}

def Oslo_CountOp : Oslo_Composite<"count"> {
  let summary = "The f32 sum of a tensor over the real samples of the batch";
  let description = [{
    The operand has the samples first. If it depends on inputs alone and the sum
    serves only the terms of the loss, the sum is taken before any micro-batch
    runs, so it does not couple samples.
  }];
  let arguments = (ins Oslo_FloatTensor:$input);
  let assemblyFormat = "$input " # signature;
}

def Oslo_SoftmaxOp : Oslo_Composite<"softmax"> {
  let summary = "Softmax over the last dimension";
  let arguments = (ins Oslo_FloatTensor:$input);
  let assemblyFormat = "$input " # signature;
}

def Oslo_CrossEntropyOp : Oslo_Composite<"cross_entropy"> {
  let summary = "The f32 loss of each row of logits; 0 for a negative label";
  let arguments = (ins Oslo_FloatTensor:$logits, Oslo_IndexTensor:$labels);
  let assemblyFormat = "$logits `,` $labels " # signature;
}

def Oslo_DropoutOp : Oslo_Composite<"dropout"> {
  let summary = "Zeroes elements at `rate`, and scales up the others";
  let description = [{
    The mask is a function of the seed, the step, `site` and the element's
    global index. Give each random op of a model its own site.
  }];
  let arguments = (ins Oslo_FloatTensor:$input, F32Attr:$rate,
                       Oslo_Natural:$site);
  let assemblyFormat = "$input `rate` $rate `site` $site " # signature;
}

def Oslo_CumsumOp : Oslo_Op<"cumsum", [Pure,
    DeclareOpInterfaceMethods<DifferentiableOp>,
    DeclareOpInterfaceMethods<ExpandableOp>]> {
  let summary = "Running sums of floats or integers along one dimension";
  let description = [{
    Each element is summed with those before it, or with `reverse`, with those
    after it. Floats are summed in f32.
  }];
  let arguments = (ins Oslo_Tensor:$input, Oslo_Natural:$dim,
                       UnitAttr:$reverse);
  let results = (outs Oslo_Tensor:$result);
  let assemblyFormat = "(`reverse` $reverse^)? $input `dim` $dim " # signature;
}

class Oslo_Choice<string mnemonic> : Oslo_Composite<mnemonic> {
  let results = (outs Oslo_IndexTensor:$result);
}

def Oslo_TopKOp : Oslo_Choice<"top_k"> {
  let summary = "The positions of the largest elements of the last dimension";
  let description = [{
    The result's last extent says how many. The largest comes first, and of equal
    ones the first. NaN is never taken; where nothing is left, the result is -1.
  }];
  let arguments = (ins Oslo_FloatTensor:$scores);
  let assemblyFormat = "$scores " # signature;
}

def Oslo_DropOverflowOp : Oslo_Choice<"drop_overflow"> {
  let summary = "Lets the first `capacity` tokens of a sample choose an expert";
  let description = [{
    `choices` is as for `oslo.route`. Later choices of that expert become -1.
  }];
  let arguments = (ins Oslo_IndexTensor:$choices, Oslo_Natural:$experts,
                       Oslo_Natural:$capacity);
  let assemblyFormat =
      "$choices `experts` $experts `capacity` $capacity " # signature;
}

def Oslo_StopGradientOp : Oslo_Composite<"stop_gradient"> {
  let summary = "Its operand, to which no gradient flows back";
  let arguments = (ins Oslo_FloatTensor:$input);
  let assemblyFormat = "$input " # signature;
}

def Oslo_ModeOp : Oslo_Op<"mode", [Pure, AllTypesMatch<["training", "evaluation",
                                                        "result"]>]> {
  let summary = "One operand in training, and the other in forward-only programs";
  let description = [{
    Each program is compiled with its own operand alone, so what only the other
    needs costs it nothing. While a model is simplified, it may also stand in the
    body of a map.
  }];
  let arguments = (ins AnyType:$training, AnyType:$evaluation);
  let results = (outs AnyType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$training,
                                 "::mlir::Value":$evaluation), [{
    build($_builder, $_state, training.getType(), training, evaluation);
  }]>];
  let assemblyFormat = "$training `,` $evaluation attr-dict `:` type($result)";
  let hasVerifier = 0;
}

def Oslo_RandomKeysOp
    : Oslo_Op<"random_keys", [Pure, DeclareOpInterfaceMethods<ExpandableOp>]> {
  let summary = "A hash of the seed, the step, `site` and each global index";
  let arguments = (ins Oslo_Natural:$site);
  let results = (outs Oslo_IndexTensor:$result);
  let assemblyFormat = "`site` $site attr-dict `:` type($result)";
  let hasVerifier = 0;
}

class Oslo_AttentionBase<string mnemonic, list<Trait> traits = []>
    : Oslo_Op<mnemonic, traits # [Pure, AttrSizedOperandSegments,
        DeclareOpInterfaceMethods<ShardableOp>,
        DeclareOpInterfaceMethods<ExpandableOp>,
        DeclareOpInterfaceMethods<CostedOp>]> {
  dag common = (ins Oslo_FloatTensor:$query, Oslo_FloatTensor:$key,
                    Oslo_FloatTensor:$value, Optional<Oslo_IndexTensor>:$mask,
                    Optional<Oslo_IndexTensor>:$documents,
                    Optional<Oslo_FloatTensor>:$bias,
                    Optional<Oslo_IndexTensor>:$row_keys, F32Attr:$scale,
                    UnitAttr:$causal, DefaultValuedAttr<F32Attr, "0">:$dropout,
                    DefaultValuedAttr<Oslo_Natural, "0">:$window,
                    OptionalAttr<StrAttr>:$bias_indices);
  string commonFormat = [{
    (`causal` $causal^)? (`window` $window^)? $query `,` $key `,` $value
    (`mask` $mask^)? (`documents` $documents^)? (`bias` $bias^ `along`
    $bias_indices)?
    `scale` $scale (`dropout` $dropout `keys` $row_keys^)?
  }];
}

def Oslo_AttentionOp : Oslo_AttentionBase<"attention",
    [DeclareOpInterfaceMethods<DifferentiableOp>]> {
  let summary = "Scaled dot-product attention, and its log-sum-exp";
  let description = [{
    `key` and `value` are [batch, keys, heads, depth]. `query` and `output` are
    [batch, queries, heads, depth], or [batch, queries, heads, group, depth] when
    a group of query heads shares each key head. `row_keys`, from
    `oslo.random_keys`, and the f32 `log_sum_exp` have one element per query.

    Query i sees key j unless one of these hides it. A query that sees no key
    yields zeros.
    - `causal`, if j > i.
    - A `window` above 0, if |i - j| >= `window`.
    - `mask`, [batch, keys], if it is 0 at j.
    - `documents`, [batch, keys], if it differs at i and j.

    A window and documents need as many queries as keys. `bias`, in f32 or the
    query's type, is added to the scaled scores. `bias_indices` names its
    dimensions: some of "bhgqk" (batch, heads, group, queries, keys), in that
    order and with "k". It is broadcast over the others.

    With a `ring`, it is one block of a longer attention, and positions are
    those of the whole. `mask`, `documents` and `bias` then cover the keys of all
    ranks, one rank after another, and a query that sees no key of the block has
    a log-sum-exp of minus infinity.
  }];
  let arguments = !con(common, (ins OptionalAttr<Oslo_RingAttr>:$ring));
  let results = (outs Oslo_FloatTensor:$output, Oslo_FloatTensor:$log_sum_exp);
  let assemblyFormat = commonFormat # signature;
}

def Oslo_AttentionGradOp : Oslo_AttentionBase<"attention_grad"> {
  let summary = "The gradients of attention's query, key, value and bias";
  let description = [{
    `bias_grad` is f32, and left out if nothing needs it. With a `ring`, `output`
    and `log_sum_exp` are those of the whole attention, and the results are the
    block's share; `bias_grad` covers the block's keys alone.
  }];
  let arguments = !con(common, (ins Oslo_FloatTensor:$output,
                                    Oslo_FloatTensor:$log_sum_exp,
                                    Oslo_FloatTensor:$output_grad,
                                    OptionalAttr<Oslo_RingAttr>:$ring));
  let results = (outs Oslo_FloatTensor:$query_grad, Oslo_FloatTensor:$key_grad,
                      Oslo_FloatTensor:$value_grad,
                      Optional<Oslo_FloatTensor>:$bias_grad);
  let assemblyFormat = commonFormat # [{
    `gave` $output `,` $log_sum_exp `grad` $output_grad
  }] # signature;
}

//===----------------------------------------------------------------------===//
// The sharded form
//===----------------------------------------------------------------------===//

def Oslo_CollectiveOp
    : Oslo_Op<"collective", [Pure, DeclareOpInterfaceMethods<CostedOp>]> {
  let summary = "Combines the tensors of the ranks along `axes`";
  let description = [{
    `all_gather` joins them along `dim`, and `reduce_scatter` splits the
    reduction along `dim`.

    `all_to_all` takes one row of dimension 0 for each rank, and gives one from
    each; the ranks then hold different parts of `dim`. Under `permute`, the
    i-th rank gets the tensor of the rank that is i-th in `sources`.

    An all-to-all may have two `marks`: an i32 for each of the equal slices of its
    input, and the all-to-all of those. A slice whose mark is negative is not
    sent, and arrives as anything. `filled` is the share expected to be sent.
  }];
  let arguments = (ins Oslo_Collective:$kind, Oslo_Tensor:$input,
                       Oslo_AxesAttr:$axes,
                       DefaultValuedAttr<Oslo_Reduction,
                                         "Reduction::Sum">:$reduction,
                       DefaultValuedAttr<Oslo_Natural, "0">:$dim,
                       OptionalAttr<DenseI64ArrayAttr>:$sources,
                       Variadic<Oslo_IndexTensor>:$marks,
                       DefaultValuedAttr<F64Attr, "1">:$filled);
  let results = (outs Oslo_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$result, "Collective":$kind,
      "::mlir::Value":$input, "AxesAttr":$axes, "Reduction":$reduction,
      "int64_t":$dim, "::mlir::DenseI64ArrayAttr":$sources), [{
    build($_builder, $_state, result, kind, input, axes, reduction, dim, sources,
          ::mlir::ValueRange(), ::llvm::APFloat(1.0));
  }]>];
  let assemblyFormat = [{
    $kind $input `over` $axes (`by` $reduction^)? (`dim` $dim^)?
    (`from` $sources^)? (`where` $marks^)? (`filled` $filled^)?
  }] # signature;
}

def Oslo_LoopOp : Oslo_Op<"loop", [Pure, IsolatedFromAbove, SingleBlock,
    AttrSizedOperandSegments, DeclareOpInterfaceMethods<CostedOp>]> {
  let summary = "Runs its body `count` times, on one piece of the work each";
  let description = [{
    The body takes a piece of each stack, then `shared`, then the running `sums`.
    It yields the new sums, which take the buffers of the old ones, and a piece
    of each further result. A stack is a matrix of `count` rows, each of which
    holds the elements of a piece and is padded to `kRowAlignment` bytes.
  }];
  let arguments = (ins Oslo_Natural:$count, Variadic<Oslo_Tensor>:$stacks,
                       Variadic<Oslo_Tensor>:$shared,
                       Variadic<Oslo_FloatTensor>:$sums);
  let results = (outs Variadic<Oslo_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $count `over` `(` $stacks `)` `with` `(` $shared `)` `into` `(` $sums `)`
  }] # signature # " $region";
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kRowAlignment = 256;
    static ::mlir::RankedTensorType getStackType(int64_t count,
                                                 ::mlir::Type piece);
  }];
}

def Oslo_FusionOp : Oslo_Op<"fusion", [Pure, IsolatedFromAbove, SingleBlock,
                                       DeclareOpInterfaceMethods<CostedOp>]> {
  let summary = "Primitives that run as one generated kernel";
  let description = [{
    Only its operands and results are in memory. Values inside are still rounded
    to their declared types, so fusing changes no result. Two forms are special:

    - A body of fusions, which take its arguments alone, runs them side by side
      in one launch.
    - A body that starts with an `oslo.contract` is a product with an epilogue.
      A library may run it whole, and round only its result.
  }];
  let arguments = (ins Variadic<Oslo_Tensor>:$inputs);
  let results = (outs Variadic<Oslo_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $inputs `)` " # signature # " $region";
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

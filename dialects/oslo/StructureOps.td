//===- StructureOps.td - Models, segments and plans --------*- tablegen -*-===//

def Oslo_ModelOp : Oslo_Op<"model", [Symbol, IsolatedFromAbove, SingleBlock,
                                     HasParent<"::mlir::ModuleOp">]> {
  let summary = "A forward graph and its loss, written for one device";
  let description = [{
    `version` is that of the model format. After `--oslo-segment`, the body holds
    only inputs, parameters, calls and the loss. A forward-only model has outputs
    or metrics in place of a loss, and ends in an empty `oslo.yield`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, I64Attr:$version);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat =
      "$sym_name `version` $version attr-dict-with-keyword $region";
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kVersion = 1;
    /// The samples of one step: dimension 0 of every input.
    int64_t getBatchSize();
    bool isForwardOnly();
  }];
}

def Oslo_InputOp : Oslo_Op<"input", [HasParent<"ModelOp">]> {
  let summary = "A named tensor of the training data, samples first";
  let description = [{
    With `below`, the trainer refuses a value outside [0, `limit`) unless it
    equals `ignored`.
  }];
  let arguments = (ins StrAttr:$name, OptionalAttr<I64Attr>:$limit,
                       OptionalAttr<I64Attr>:$ignored,
                       OptionalAttr<Oslo_LayoutAttr>:$layout);
  let results = (outs Oslo_Tensor:$result);
  let assemblyFormat = [{
    $name (`below` $limit^)? (`or` $ignored^)? (`layout` $layout^)? attr-dict
    `:` type($result)
  }];
}

def Oslo_ParameterOp : Oslo_Op<"parameter", [HasParent<"ModelOp">]> {
  let summary = "A tensor of the weights file";
  let description = [{
    The result has the type to compute in; the master copy and the gradient are
    f32. Files hold it under `name` or one of `aliases`, reshaped to `stored`, so
    a fused QKV weight can show its heads here. With no file, it starts from a
    normal distribution.

    A `frozen` parameter has no gradient, master copy or optimizer state. Nor has
    a `buffer`, which is always f32 and which an `oslo.update` may change. With
    `integer`, either is f32 here and an integer in files. Files hold a `complex`
    one without its last dimension, which is of the real and imaginary parts.
  }];
  let arguments = (ins StrAttr:$name, F32Attr:$mean, F32Attr:$deviation,
                       OptionalAttr<DenseI64ArrayAttr>:$stored,
                       OptionalAttr<StrArrayAttr>:$aliases,
                       OptionalAttr<Oslo_LayoutAttr>:$layout,
                       DefaultValuedAttr<Oslo_ParameterRole,
                           "::oslo::ParameterRole::Trained">:$role,
                       UnitAttr:$integer, UnitAttr:$complex);
  let results = (outs Oslo_FloatTensor:$result);
  let assemblyFormat = [{
    $name ($role^)? (`integer` $integer^)? (`complex` $complex^)?
    `normal` `(` $mean `,` $deviation `)` (`stored` $stored^)?
    (`aliases` $aliases^)? (`layout` $layout^)? attr-dict `:` type($result)
  }];
  let extraClassDeclaration = [{
    bool isTrained() { return getRole() == ParameterRole::Trained; }
    bool isFrozen() { return getRole() == ParameterRole::Frozen; }
    bool isBuffer() { return getRole() == ParameterRole::Buffer; }
  }];
}

def Oslo_UpdateOp : Oslo_Op<"update"> {
  let summary = "Gives a buffer its value for the next step";
  let description = [{
    Every read in this step sees the old value, and no gradient flows through the
    new one. Where micro-batches give different values, the buffer takes their
    mean, weighted by real samples. A buffer has at most one update.

    A `value` with one more dimension, whose type then follows the buffer's, has
    the samples first. The buffer takes its mean over the real ones.
  }];
  let arguments = (ins Oslo_FloatTensor:$buffer, Oslo_FloatTensor:$value);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    bool isPerSample() { return getValue().getType() != getBuffer().getType(); }
  }];
}

def Oslo_OutputOp : Oslo_Op<"output"> {
  let summary = "A named tensor that `predict` gives, samples first";
  let description = [{
    Files hold it reshaped to `stored`. An `optional` one is written only on
    request. In a rollout it becomes the input that it `feeds`, or with
    `next_token`, adds one position to it. Training ignores it.
  }];
  let arguments = (ins StrAttr:$name, Oslo_Tensor:$value,
                       OptionalAttr<DenseI64ArrayAttr>:$stored,
                       UnitAttr:$optional, OptionalAttr<StrAttr>:$feeds,
                       UnitAttr:$next_token);
  let assemblyFormat = [{
    $name $value (`stored` $stored^)? (`optional` $optional^)?
    (`feeds` $feeds^)? (`next_token` $next_token^)? attr-dict `:` type($value)
  }];
}

def Oslo_MetricOp : Oslo_Op<"metric"> {
  let summary = "A named mean that `evaluate` gives beside the loss";
  let description = [{
    The weighted mean of `terms` over the real samples of all batches. Without
    `weights`, all are 1. Metrics of one name add up. Training ignores them.
  }];
  let arguments = (ins StrAttr:$name, Oslo_FloatTensor:$terms,
                       Optional<Oslo_FloatTensor>:$weights);
  let assemblyFormat =
      "$name $terms (`weights` $weights^)? attr-dict `:` type(operands)";
}

def Oslo_LossOp : Oslo_Op<"loss", [Terminator, AttrSizedOperandSegments,
                                   HasParent<"ModelOp">]> {
  let summary = "The sum of the weighted means of `terms` over the whole batch";
  let description = [{
    All tensors have the samples first. Each of `terms` has its own `weights`, or
    all have weights of 1. Weights depend on inputs alone, so their sums are
    known before any micro-batch runs. A mean whose weights are all 0 is 0.
  }];
  let arguments = (ins Variadic<Oslo_FloatTensor>:$terms,
                       Variadic<Oslo_FloatTensor>:$weights);
  let builders = [OpBuilder<(ins "::mlir::Value":$terms,
                                 CArg<"::mlir::Value", "{}">:$weights), [{
    build($_builder, $_state, ::mlir::ValueRange(terms),
          weights ? ::mlir::ValueRange(weights) : ::mlir::ValueRange());
  }]>];
  let assemblyFormat =
      "$terms (`weights` $weights^)? attr-dict `:` type(operands)";
}

def Oslo_SegmentOp : Oslo_Op<"segment", [Symbol, SymbolTable, IsolatedFromAbove,
    SingleBlock, NoTerminator, HasParent<"::mlir::ModuleOp">]> {
  let summary = "A piece of the model that calls of equal structure share";
  let description = [{
    At first it holds one function, `@graph`. `--oslo-autodiff` adds the gradients
    to that, and `--oslo-split` replaces it by `@count`, `@forward`,
    `@input_grads` and `@weight_grads`, leaving out those with no work. Every
    argument and result has an `oslo.port`, and once sharded an `oslo.layout`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Oslo_CallOp : Oslo_Op<"call", [HasParent<"ModelOp">,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a segment";
  let description = [{
    Types stay global in every form. Each result has exactly one use, so an edge
    has one buffer and one gradient. `site` is added to the segment's random
    sites.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<Oslo_Tensor>:$inputs,
                       DefaultValuedAttr<Oslo_Natural, "0">:$site,
                       OptionalAttr<Oslo_PlacementAttr>:$placement);
  let results = (outs Variadic<Oslo_Tensor>:$results);
  let assemblyFormat = [{
    $callee `(` $inputs `)` (`site` $site^)? (`on` $placement^)?
  }] # signature;
}

def Oslo_PlanOp : Oslo_Op<"plan", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "The planner's choices, beside the placement of each call";
  let description = [{
    Along `tp`, each op and tensor is split on the first of `splits` that it has,
    and with `sequence_parallel` what lies between them on the sequence.
    `flops_per_byte` and `link_cost` turn products and collectives into bytes of
    memory traffic, the unit in which recomputation is priced. `zero` shards the
    optimizer's state over `dp`, then gradients too, then weights too. With
    `ghost_batches`, a reduction across the samples covers one micro-batch.
    `tp_mode` and `cp_mode` are the pins of those names.
  }];
  let arguments = (ins Oslo_Target:$target, Oslo_MeshAttr:$mesh,
                       TypedArrayAttrBase<Oslo_ParameterDimAttr, "dims">:$splits,
                       UnitAttr:$sequence_parallel, UnitAttr:$unfused_attention,
                       Oslo_Schedule:$schedule, Oslo_Optimizer:$optimizer,
                       F64Attr:$flops_per_byte, F64Attr:$link_cost,
                       DefaultValuedAttr<ConfinedAttr<I64Attr,
                           [IntNonNegative, IntMaxValue<3>]>, "0">:$zero,
                       UnitAttr:$ghost_batches,
                       DefaultValuedAttr<Oslo_TensorMode,
                           "::oslo::TensorMode::OneD">:$tp_mode,
                       DefaultValuedAttr<Oslo_ContextMode,
                           "::oslo::ContextMode::Ring">:$cp_mode);
  let assemblyFormat = [{
    $target `mesh` $mesh `splits` $splits
    (`sequence_parallel` $sequence_parallel^)?
    (`unfused_attention` $unfused_attention^)?
    (`ghost_batches` $ghost_batches^)?
    custom<TensorMode>($tp_mode) (`cp_mode` $cp_mode^)?
    (`zero` $zero^)? `schedule` $schedule
    `optimizer` custom<Optimizer>($optimizer)
    `flops_per_byte` $flops_per_byte `link_cost` $link_cost attr-dict
  }];
  let hasVerifier = 0;
}

def Oslo_YieldOp : Oslo_Op<"yield", [Pure, Terminator]> {
  let summary = "Ends a map, a loop, a fusion, a kernel or a forward-only model";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "($values^)? attr-dict (`:` type($values)^)?";
  let hasVerifier = 0;
}

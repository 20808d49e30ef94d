//===- OsloAttrs.td - The dialect and its attributes -------*- tablegen -*-===//

#ifndef OSLO_DIALECTS_OSLO_OSLOATTRS_TD
#define OSLO_DIALECTS_OSLO_OSLOATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Oslo_Dialect : Dialect {
  let name = "oslo";
  let cppNamespace = "::oslo";
  let summary = "Training steps as graphs of statically shaped tensors";
  let description = [{
    Holds a model from import until it is cut into per-rank functions. Nothing
    here has an address or an order in time; `exec` adds both.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect"];
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = "void registerAttributes();";
}

//===----------------------------------------------------------------------===//
// Enums
//===----------------------------------------------------------------------===//

// Cases are {C++ name, spelling}, numbered in order.
class Oslo_Enum<string name, string summary, list<list<string>> cases>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases),
                           I32EnumAttrCase<cases[i][0], i, cases[i][1]>)> {
  let cppNamespace = "::oslo";
}

// Major to minor.
defvar Oslo_Axes = [
  ["Pipeline", "pp"], ["Data", "dp"], ["Microbatch", "mb"], ["Expert", "ep"],
  ["Context", "cp"], ["Depth", "d"], ["Height", "h"], ["Width", "w"],
  ["TensorDepth", "td"], ["TensorRow", "tr"], ["Tensor", "tp"]];

def Oslo_Axis : Oslo_Enum<"Axis", "mesh axis", Oslo_Axes>;

def Oslo_Setting : Oslo_Enum<"Setting", "run-time value", Oslo_Axes # [
  ["RandomKey", "random_key"], ["SiteBase", "site_base"],
  ["Samples", "samples"], ["RingRank", "ring_rank"],
  ["RingDistance", "ring_distance"], ["LearningRate", "learning_rate"],
  ["WeightDecay", "weight_decay"], ["ClipNorm", "clip_norm"],
  ["Beta1", "beta1"], ["Beta2", "beta2"], ["Epsilon", "epsilon"],
  ["BiasCorrection1", "bias_correction1"],
  ["BiasCorrection2", "bias_correction2"], ["LossScale", "loss_scale"],
  ["L2Penalty", "l2_penalty"], ["Share1", "share1"], ["Share2", "share2"],
  ["RootEpsilon", "root_epsilon"], ["Nesterov", "nesterov"],
  ["InitialSum", "initial_sum"], ["TrustLimit", "trust_limit"],
  ["AlwaysAdapt", "always_adapt"], ["AverageShare", "average_share"]]>;

def Oslo_Reduction : Oslo_Enum<"Reduction", "reduction", [
  ["Sum", "sum"], ["Max", "max"]]>;

def Oslo_NormKind : Oslo_Enum<"NormKind", "kind of norm", [
  ["Layer", "layer"], ["Rms", "rms"]]>;

def Oslo_ConvolutionKind : Oslo_Enum<"ConvolutionKind", "kind of convolution", [
  ["Forward", "forward"], ["Transposed", "transposed"], ["Filter", "filter"]]>;

def Oslo_PoolKind : Oslo_Enum<"PoolKind", "kind of pooling", [
  ["Sum", "sum"], ["Max", "max"], ["ArgMax", "argmax"]]>;

def Oslo_Collective : Oslo_Enum<"Collective", "kind of collective", [
  ["AllReduce", "all_reduce"], ["AllGather", "all_gather"],
  ["ReduceScatter", "reduce_scatter"], ["AllToAll", "all_to_all"],
  ["Permute", "permute"]]>;

def Oslo_TensorMode : Oslo_Enum<"TensorMode", "form of tensor parallelism", [
  ["OneD", "1d"], ["TwoD", "2d"], ["TwoAndAHalfD", "2.5d"], ["ThreeD", "3d"]]>;

def Oslo_ContextMode : Oslo_Enum<"ContextMode", "form of split attention", [
  ["Ring", "ring"], ["Heads", "heads"]]>;

def Oslo_Target : Oslo_Enum<"Target", "back end", [
  ["Cpu", "cpu"], ["Cuda", "cuda"]]>;

def Oslo_Optimizer : Attr<And<[StrAttr.predicate, CPred<
    "::oslo::symbolizeOptimizer(" #
    "::llvm::cast<::mlir::StringAttr>($_self).getValue()).has_value()">]>,
    "optimizer"> {
  let storageType = "::mlir::StringAttr";
  let returnType = "::oslo::Optimizer";
  let convertFromStorage = "*::oslo::symbolizeOptimizer($_self.getValue())";
  let constBuilderCall =
      "$_builder.getStringAttr(::oslo::stringifyOptimizer($0))";
}

def Oslo_Schedule : Oslo_Enum<"Schedule", "pipeline schedule", [
  ["GPipe", "gpipe"], ["OneFOneB", "1f1b"], ["Interleaved", "interleaved"],
  ["ZeroBubble", "zero-bubble"], ["V", "v"]]>;

// Each case includes those before it.
def Oslo_Offload : Oslo_Enum<"Offload", "state that lives on the host", [
  ["None", "none"], ["Optimizer", "optimizer"], ["Gradients", "gradients"],
  ["Weights", "weights"]]>;

def Oslo_Policy : Oslo_Enum<"Policy", "what a user wants of an activation", [
  ["Auto", "auto"], ["Keep", "keep"], ["Swap", "swap"],
  ["Recompute", "recompute"]]>;

def Oslo_Remat : Oslo_Enum<"Remat", "what may be recomputed", [
  ["None", "none"], ["Selective", "selective"], ["Full", "full"],
  ["Priced", "priced"]]>;

def Oslo_ParameterRole : Oslo_Enum<"ParameterRole", "what changes a parameter", [
  ["Trained", "trained"], ["Frozen", "frozen"], ["Buffer", "buffer"]]>;

def Oslo_PortKind : Oslo_Enum<"PortKind", "kind of port", [
  ["Operand", "operand"], ["Result", "result"],
  ["OperandGrad", "operand_grad"], ["ResultGrad", "result_grad"],
  ["ParameterGrad", "parameter_grad"], ["Saved", "saved"],
  ["Deferred", "deferred"], ["Loss", "loss"], ["Count", "count"],
  ["Output", "output"]]>;

def Oslo_Entry : Oslo_Enum<"EntryPoint", "what a program does with a batch", [
  ["Train", "train"], ["Evaluate", "evaluate"], ["Predict", "predict"]]>;

//===----------------------------------------------------------------------===//
// Attributes
//===----------------------------------------------------------------------===//

class Oslo_Attr<string name, string spelling> : AttrDef<Oslo_Dialect, name> {
  let mnemonic = spelling;
}

class Oslo_OptionalEnum<EnumAttrInfo info, string usual> : EnumParameter<info> {
  let defaultValue = cppType # "::" # usual;
}

def Oslo_MeshAttr : Oslo_Attr<"Mesh", "mesh"> {
  let summary = "The size of each axis";
  let description = [{
    `mb` is an axis in time: a rank visits its coordinates one after another,
    `microbatch` samples each. A weight gradient is thus a partial sum over `mb`
    just as it is over `dp`.

    Each size is that of one axis. So the pin `dp` is `dp * ep` here, and the pin
    `tp` is `td * tr * tp`: the depth, the rows and the columns of its grid.
  }];
  defvar Size = DefaultValuedParameter<"int64_t", "1">;
  let parameters = (ins "int64_t":$pp, "int64_t":$dp, "int64_t":$mb,
                        "int64_t":$tp, "int64_t":$microbatch, Size:$ep, Size:$cp,
                        Size:$d, Size:$h, Size:$w, Size:$td, Size:$tr);
  let builders = [AttrBuilder<(ins "const ::oslo::AxisSizes &":$sizes,
                                   "int64_t":$microbatch)>];
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    AxisSizes getSizes() const;
    int64_t getSize(Axis axis) const { return getSizes()[axis]; }
    int64_t getSize(AxisSet axes) const;
    /// Those of `axes` whose size is above one.
    AxisSet getActive(AxisSet axes) const;
    /// What one rank holds, padding included, of `extent` split over `axes`.
    int64_t getShardExtent(int64_t extent, AxisSet axes) const;
  }];
}

def Oslo_AxesAttr : Oslo_Attr<"Axes", "axes"> {
  let summary = "A set of mesh axes";
  let parameters = (ins "::oslo::AxisSet":$value);
  let hasCustomAssemblyFormat = 1;
}

def Oslo_LayoutAttr : Oslo_Attr<"Layout", "layout"> {
  let summary = "How a tensor lies on the mesh";
  let description = [{
    `#oslo.layout<[{dp, mb}, {} ] sum {tp}>` splits dimension 0 over `dp` and
    `mb`, and says that the tensor is the sum of what the ranks of `tp` hold.
    Along an axis that is not named, it is replicated.
  }];
  let parameters = (ins ArrayRefParameter<"::oslo::AxisSet">:$splits,
                        "::oslo::AxisSet":$partialSum,
                        "::oslo::AxisSet":$partialMax);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    AxisSet getSplitAxes() const;
    ::mlir::RankedTensorType getLocalType(::mlir::Type global,
                                          MeshAttr mesh) const;
  }];
}

def Oslo_PortAttr : Oslo_Attr<"Port", "port"> {
  let summary = "What an argument or result of a segment's function is";
  let description = [{
    `operand`, `result` and their gradients refer to the segment's call.
    `saved` values go from its forward to its backward functions, and `deferred`
    ones from the input-gradient to the weight-gradient function. A port that is
    both an argument and a result of one function is updated in place. Where a
    backward function reads a kept value, `keep` or `swap` overrides the call's
    placement. The `parameter_grad` of a buffer is the change that its update
    asks for; once sharded, times the real samples of the shard. In a forward-only
    model, `output` i is its i-th output, and `loss` 2i and 2i + 1 are the sum and
    the weight of its i-th mean.
  }];
  let parameters = (ins EnumParameter<Oslo_PortKind>:$kind, "unsigned":$index,
                        Oslo_OptionalEnum<Oslo_Policy, "Auto">:$policy);
  let assemblyFormat = "`<` $kind $index (`,` $policy^)? `>`";
}

def Oslo_PlacementAttr : Oslo_Attr<"Placement", "placement"> {
  let summary = "Where one call of a segment runs, and what it keeps";
  let description = [{
    Under `priced`, keeping one byte for the backward pass is worth `price`
    bytes of memory traffic in recomputation; a `choice` above 0 names a point of
    the segment's front that no price selects. With `swap`, what is kept waits in
    host memory, and so do long edges into the call. `offload` says which state of
    its parameters lives there.

    With `replay`, the call keeps only operands from outside its run of replayed
    calls. The backward pass runs that run forward again, which also remakes the
    operands of the call that follows it. With `pieces`, the call works on that
    many parts of its tokens, one after another.
  }];
  let parameters = (ins "int64_t":$stage, EnumParameter<Oslo_Remat>:$remat,
                        DefaultValuedParameter<"int64_t", "0">:$price,
                        DefaultValuedParameter<"bool", "false">:$swap,
                        DefaultValuedParameter<"int64_t", "0">:$chunk,
                        Oslo_OptionalEnum<Oslo_Offload, "None">:$offload,
                        DefaultValuedParameter<"bool", "false">:$replay,
                        DefaultValuedParameter<"int64_t", "1">:$pieces,
                        DefaultValuedParameter<"int64_t", "0">:$choice);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let builders = [AttrBuilder<(ins "const ::oslo::Placement &":$value), [{
    return $_get($_ctxt, value.stage, value.remat, value.price, value.swap,
                 value.chunk, value.offload, value.replay, value.pieces,
                 value.choice);
  }]>];
  let extraClassDeclaration = "Placement getValue() const;";
}

def Oslo_RingAttr : Oslo_Attr<"Ring", "ring"> {
  let summary = "One hop of attention around the `ranks` ranks along `axes`";
  let description = [{
    A rank's own queries meet the keys of the rank `distance` after it. Shards
    are contiguous, unless `striped` is above 0. Then contiguous shards of that
    many tokens were each padded to a multiple of `ranks`, and dealt out in turn:
    rank r holds elements r, r + ranks, and so on.
  }];
  let parameters = (ins Oslo_AxesAttr:$axes, "int64_t":$ranks,
                        "int64_t":$distance,
                        DefaultValuedParameter<"int64_t", "0">:$striped);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Oslo_ParameterDimAttr : Oslo_Attr<"ParameterDim", "dim"> {
  let summary = "A dimension of a parameter, and all that must be split with it";
  let parameters = (ins StringRefParameter<>:$parameter, "unsigned":$dim);
  let assemblyFormat = "`<` $parameter `,` $dim `>`";
}

#endif // OSLO_DIALECTS_OSLO_OSLOATTRS_TD

//===- ExecOps.td - The ops of the exec dialect ------------*- tablegen -*-===//

include "dialects/oslo/OsloAttrs.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Exec_Dialect : Dialect {
  let name = "exec";
  let cppNamespace = "::oslo::exec";
  let summary = "Programs of launches, collectives and copies on buffers";
  let description = [{
    The last form before the planned binary, nearly op for op what the runtime
    executes. Tensors, layouts and gradients are gone; buffers and an order of
    work are left. Ops run in the order written, but for those that give an event.
  }];
  let dependentDialects = ["::oslo::OsloDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Exec_Buffer : TypeDef<Exec_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "bytes in the arena or in the host pool";
  let parameters = (ins "int64_t":$bytes,
                        DefaultValuedParameter<"bool", "false">:$host);
  let assemblyFormat = "`<` $bytes (`,` `host` `=` $host^)? `>`";
}

def Exec_Event : TypeDef<Exec_Dialect, "Event"> {
  let mnemonic = "event";
  let summary = "the end of work that runs beside later work";
}

// Bounded, so that a few of them add up without overflow.
def Exec_Natural
    : ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<!shl(1, 60)>]> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}

class Exec_Op<string mnemonic, list<Trait> traits = []>
    : Op<Exec_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
  string operandTypes = "attr-dict `:` type(operands)";
  string optionalEvent = " (`->` qualified(type($event))^)?";
}

class Exec_Scope<string mnemonic, list<Trait> traits>
    : Exec_Op<mnemonic, traits # [IsolatedFromAbove, SingleBlock]> {
  let regions = (region SizedRegion<1>:$region);
}

class Exec_Step<string mnemonic, list<Trait> traits = []>
    : Exec_Op<mnemonic, traits # [ParentOneOf<["RoutineOp", "StageOp"]>]>;

class Exec_Binding<string mnemonic, list<Trait> traits = []>
    : Exec_Op<mnemonic, traits # [HasParent<"StageOp">]>;

//===----------------------------------------------------------------------===//
// Scopes
//===----------------------------------------------------------------------===//

def Exec_ProgramOp
    : Exec_Scope<"program", [Symbol, SymbolTable, NoTerminator]> {
  let summary = "Kernels, routines, and one stage for each pipeline coordinate";
  let description = [{
    A routine comes after those that it calls. A module has at most one program
    for each `entry`. They share one arena, and bind their parameters alike. One
    that does not train writes no parameter.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Oslo_Target:$target,
                       Oslo_MeshAttr:$mesh, Oslo_Optimizer:$optimizer,
                       DefaultValuedAttr<Oslo_Entry,
                           "::oslo::EntryPoint::Train">:$entry);
  let assemblyFormat = [{
    $sym_name `for` $target `mesh` $mesh
    `optimizer` custom<Optimizer>($optimizer) (`to` $entry^)?
    attr-dict-with-keyword $region
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Exec_KernelOp : Exec_Scope<"kernel", [Symbol, HasParent<"ProgramOp">]> {
  let summary = "The body of an `oslo.fusion`, outlined";
  let description = [{
    With `in_place`, some launch gives one buffer as an operand and as a result.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, UnitAttr:$in_place);
  let assemblyFormat =
      "$sym_name (`in_place` $in_place^)? attr-dict-with-keyword $region";
}

def Exec_RoutineOp
    : Exec_Scope<"routine", [Symbol, NoTerminator, HasParent<"ProgramOp">]> {
  let summary = "Work on its arguments and on a frame of its own";
  let arguments = (ins SymbolNameAttr:$sym_name,
                       OptionalAttr<Exec_Natural>:$frame_bytes);
  let assemblyFormat =
      "$sym_name (`frame` $frame_bytes^)? attr-dict-with-keyword $region";
}

def Exec_StageOp : Exec_Scope<"stage", [NoTerminator, HasParent<"ProgramOp">]> {
  let summary = "What the ranks at a pipeline coordinate do with one batch";
  let description = [{ Its frame is the whole arena. }];
  let arguments = (ins Exec_Natural:$index,
                       OptionalAttr<Exec_Natural>:$arena_bytes,
                       OptionalAttr<Exec_Natural>:$host_bytes);
  let assemblyFormat = [{
    $index (`arena` $arena_bytes^)? (`host` $host_bytes^)?
    attr-dict-with-keyword $region
  }];
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

def Exec_AllocOp : Exec_Step<"alloc"> {
  let summary = "A buffer that lives from its first use to its last";
  let description = [{
    Only a stage has host buffers, and `persistent` ones, which start as zeros
    and outlive the step. `--exec-allocate` sets `offset`. `purpose` is for
    people and reports.
  }];
  let arguments = (ins UnitAttr:$persistent, OptionalAttr<StrAttr>:$purpose,
                       OptionalAttr<Exec_Natural>:$offset);
  let results = (outs Exec_Buffer:$result);
  let assemblyFormat = [{
    (`persistent` $persistent^)? ($purpose^)? (`at` $offset^)? attr-dict `:`
    type($result)
  }];
}

def Exec_ViewOp : Exec_Step<"view", [Pure]> {
  let summary = "A part of a buffer";
  let arguments = (ins Exec_Buffer:$source, Exec_Natural:$offset);
  let results = (outs Exec_Buffer:$result);
  let assemblyFormat = [{
    $source `[` $offset `]` attr-dict `:` type($source) `to` type($result)
  }];
}

def Exec_ParameterOp : Exec_Binding<"parameter"> {
  let summary = "Tells the trainer where this stage keeps a parameter";
  let description = [{
    `type` is the global tensor, in the compute type. The buffers may be on the
    host. With `spread`, the shard lies from element `first` on in a flat bucket
    that is cut equally over those axes, and the buffers hold this rank's part of
    the whole bucket. Only a trained parameter has `state` and a master copy
    apart from the one to compute with.
  }];
  let arguments = (ins StrAttr:$name, TypeAttrOf<AnyRankedTensor>:$type,
                       Oslo_LayoutAttr:$layout, F32Attr:$mean,
                       F32Attr:$deviation,
                       OptionalAttr<DenseI64ArrayAttr>:$stored,
                       OptionalAttr<StrArrayAttr>:$aliases,
                       OptionalAttr<Oslo_AxesAttr>:$spread,
                       OptionalAttr<Exec_Natural>:$first, Exec_Buffer:$master,
                       Exec_Buffer:$compute, Variadic<Exec_Buffer>:$state,
                       DefaultValuedAttr<Oslo_ParameterRole,
                           "::oslo::ParameterRole::Trained">:$role,
                       UnitAttr:$integer, UnitAttr:$complex);
  let assemblyFormat = [{
    $name $type $layout (`spread` $spread^ `from` $first)?
    ($role^)? (`integer` $integer^)? (`complex` $complex^)?
    `master` $master `compute` $compute (`state` $state^)?
  }] # operandTypes;
}

def Exec_TableOp : Exec_Binding<"table"> {
  let summary = "Tells the trainer where to describe parameters to the update";
  let description = [{
    `master` covers the master copies of some parameters, in rows of `row`
    elements that no two of them share. The other buffers have an entry for each
    of those parameters, or for each member of a stack, in the order of their
    bindings. Before the first step the trainer writes into `ends` the i32 row at
    which this rank's part of each ends, and into `rates` and `decays` the f32s
    of its group. `state` has f32s that the optimizer keeps from step to step,
    alike on all ranks of the stage.
  }];
  let arguments = (ins Exec_Buffer:$master, Exec_Natural:$row,
                       Exec_Buffer:$ends, Exec_Buffer:$rates,
                       Exec_Buffer:$decays, Variadic<Exec_Buffer>:$state);
  let assemblyFormat = [{
    `of` $master `row` $row `ends` $ends `rates` $rates `decays` $decays
    (`state` $state^)?
  }] # operandTypes;
}

def Exec_InputOp : Exec_Binding<"input"> {
  let summary = "Tells the trainer where to put an input before each step";
  let description = [{ Micro-batches lie `stride` bytes apart. }];
  let arguments = (ins StrAttr:$name, TypeAttrOf<AnyRankedTensor>:$type,
                       Oslo_LayoutAttr:$layout, OptionalAttr<I64Attr>:$limit,
                       OptionalAttr<I64Attr>:$ignored, Exec_Natural:$stride,
                       Exec_Buffer:$buffer);
  let assemblyFormat =
      "$name $type $layout `in` $buffer `stride` $stride " # operandTypes;
}

def Exec_MetricsOp : Exec_Binding<"metrics"> {
  let summary = "Tells the trainer where to read two f32s after each step";
  let arguments = (ins Exec_Buffer:$loss, Exec_Buffer:$squared_grad_norm);
  let assemblyFormat = "$loss `,` $squared_grad_norm " # operandTypes;
}

def Exec_MeanOp : Exec_Binding<"mean"> {
  let summary = "Tells the trainer where `evaluate` leaves a mean, as two f32s";
  let arguments = (ins StrAttr:$name, Exec_Buffer:$sum, Exec_Buffer:$weight);
  let assemblyFormat = "$name $sum `over` $weight " # operandTypes;
}

def Exec_OutputOp : Exec_Step<"output"> {
  let summary = "Hands the trainer this micro-batch's shard of an output";
  let description = [{
    `index` orders the program's outputs, and `type` is the global tensor. With a
    `piece` of [dim, start, extent], the buffer holds just that range of the
    shard. The rest is as in `oslo.output`.
  }];
  let arguments = (ins Exec_Natural:$index, StrAttr:$name,
                       TypeAttrOf<AnyRankedTensor>:$type, Oslo_LayoutAttr:$layout,
                       Arg<Exec_Buffer, "", [MemRead]>:$buffer,
                       OptionalAttr<DenseI64ArrayAttr>:$piece,
                       OptionalAttr<DenseI64ArrayAttr>:$stored,
                       UnitAttr:$optional, OptionalAttr<StrAttr>:$feeds,
                       UnitAttr:$next_token);
  let assemblyFormat = [{
    $index $name $type $layout (`piece` $piece^)? `from` $buffer
  }] # operandTypes;
}

//===----------------------------------------------------------------------===//
// Work
//===----------------------------------------------------------------------===//

def Exec_LaunchOp : Exec_Step<"launch", [AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a generated kernel";
  let arguments = (ins FlatSymbolRefAttr:$kernel,
                       Arg<Variadic<Exec_Buffer>, "", [MemRead]>:$inputs,
                       Arg<Variadic<Exec_Buffer>, "", [MemWrite]>:$outputs);
  let assemblyFormat =
      "$kernel `(` $inputs `)` `->` `(` $outputs `)` " # operandTypes;
  let hasVerifier = 0;
}

def Exec_MatmulOp : Exec_Step<"matmul", [AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A batched matrix product by the back end's library";
  let description = [{
    `shape` is [batch, m, n, k]. The epilogue adds `bias` to each row, and
    `addend`, which is shaped like `c`. Where the library offers no such
    epilogue, the plain product runs, and then `fallback` in place: that kernel
    takes `c` and the epilogue's buffers, and gives `c`.

    `groups` has an i32 for each stored row of `a`, which is then one matrix. The
    row meets that matrix of `b`, or if `a` is transposed, counts toward that
    matrix of `c`. The remaining tensor is one matrix too.
  }];
  let arguments = (ins Arg<Exec_Buffer, "", [MemRead]>:$a,
                       Arg<Exec_Buffer, "", [MemRead]>:$b,
                       Arg<Exec_Buffer, "", [MemWrite]>:$c,
                       DenseI64ArrayAttr:$shape, UnitAttr:$transpose_a,
                       UnitAttr:$transpose_b, UnitAttr:$accumulate,
                       TypeAttr:$operand_type, TypeAttr:$result_type,
                       Arg<Optional<Exec_Buffer>, "", [MemRead]>:$bias,
                       Arg<Optional<Exec_Buffer>, "", [MemRead]>:$addend,
                       OptionalAttr<FlatSymbolRefAttr>:$fallback,
                       Arg<Optional<Exec_Buffer>, "", [MemRead]>:$groups);
  let assemblyFormat = [{
    $shape $a (`transposed` $transpose_a^)? `,` $b (`transposed` $transpose_b^)?
    `of` $operand_type `to` (`accumulate` $accumulate^)? $c `of` $result_type
    (`bias` $bias^)? (`plus` $addend^)? (`fallback` $fallback^)?
    (`by` $groups^)?
  }] # operandTypes;
}

def Exec_ConvolutionOp : Exec_Step<"convolution"> {
  let summary = "An `oslo.convolution`, by the back end's library";
  let description = [{
    The three shapes list the channels second, even if they lie last in memory.
    The library may write anything to `scratch`.
  }];
  let arguments = (ins Oslo_ConvolutionKind:$kind,
                       Arg<Exec_Buffer, "", [MemRead]>:$lhs,
                       Arg<Exec_Buffer, "", [MemRead]>:$rhs,
                       Arg<Exec_Buffer, "", [MemWrite]>:$destination,
                       Arg<Optional<Exec_Buffer>, "", [MemWrite]>:$scratch,
                       DenseI64ArrayAttr:$image, DenseI64ArrayAttr:$filter,
                       DenseI64ArrayAttr:$features, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$padding, DenseI64ArrayAttr:$dilations,
                       UnitAttr:$accumulate, TypeAttr:$operand_type,
                       TypeAttr:$result_type, UnitAttr:$channels_last);
  let assemblyFormat = [{
    $kind (`channels_last` $channels_last^)?
    `image` $image `filter` $filter `features` $features
    `strides` $strides `padding` $padding `dilations` $dilations $lhs `,` $rhs
    `of` $operand_type `to` (`accumulate` $accumulate^)? $destination
    `of` $result_type (`scratch` $scratch^)?
  }] # operandTypes;
}

def Exec_AttentionOp : Exec_Step<"attention", [AttrSizedOperandSegments]> {
  let summary = "Tiled attention, forward or backward";
  let description = [{
    `shape` is [batch, queries, keys, heads, group, depth]. The inputs are query,
    key, value, key mask, documents, bias and row keys, where the query stands in
    for one that is unused, and in `backward` also output, log-sum-exp and output
    gradient. The outputs are output and log-sum-exp, or three gradients, a
    scratch buffer of the log-sum-exp's size and, with `bias_grad`, the bias's
    f32 gradient. `bias` is a tensor type of [batch, heads, group, queries, keys],
    with 1 where it is broadcast. With a `ring`, the key mask, documents and bias
    cover the keys of all its ranks, as in `oslo.attention`.
  }];
  let arguments = (ins Arg<Variadic<Exec_Buffer>, "", [MemRead]>:$inputs,
                       Arg<Variadic<Exec_Buffer>, "", [MemWrite]>:$outputs,
                       DenseI64ArrayAttr:$shape, TypeAttr:$type, F32Attr:$scale,
                       F32Attr:$dropout, UnitAttr:$causal, UnitAttr:$masked,
                       UnitAttr:$backward, UnitAttr:$packed,
                       DefaultValuedAttr<Exec_Natural, "0">:$window,
                       OptionalAttr<TypeAttr>:$bias, UnitAttr:$bias_grad,
                       OptionalAttr<Oslo_RingAttr>:$ring);
  let assemblyFormat = [{
    (`backward` $backward^)? $shape `of` $type `(` $inputs `)` `->`
    `(` $outputs `)`
  }] # operandTypes;
}

def Exec_CollectiveOp : Exec_Step<"collective"> {
  let summary = "A collective among the ranks along `axes`";
  let description = [{
    The small side is [blocks, count] and the large one [blocks, ranks, count].
    An all-to-all has two small sides, each cut into one run of elements for each
    rank; afterwards the ranks differ behind the first `blocks` elements. In a
    permute, the i-th rank gets the buffer of the rank that is i-th in `sources`.
    `marks` and `filled` are those of an `oslo.collective`.

    An all-reduce may be in place. With `stages`, only those coordinates of `pp`
    take part. With an event, it runs beside later work as `exec.copy` does. A
    rank's collectives still run one at a time, and so do its transfers.
  }];
  let arguments = (ins Oslo_Collective:$kind, Oslo_Reduction:$reduction,
                       Oslo_AxesAttr:$axes,
                       OptionalAttr<DenseI64ArrayAttr>:$stages, TypeAttr:$type,
                       Exec_Natural:$blocks, Exec_Natural:$count,
                       Arg<Exec_Buffer, "", [MemRead]>:$source,
                       Arg<Exec_Buffer, "", [MemWrite]>:$destination,
                       OptionalAttr<DenseI64ArrayAttr>:$sources,
                       Arg<Variadic<Exec_Buffer>, "", [MemRead]>:$marks,
                       DefaultValuedAttr<F64Attr, "1">:$filled);
  let results = (outs Optional<Exec_Event>:$event);
  let builders = [OpBuilder<(ins "::mlir::Type":$event,
      "::oslo::Collective":$kind, "::oslo::Reduction":$reduction,
      "::oslo::AxesAttr":$axes, "::mlir::DenseI64ArrayAttr":$stages,
      "::mlir::Type":$type, "int64_t":$blocks, "int64_t":$count,
      "::mlir::Value":$source, "::mlir::Value":$destination,
      "::mlir::DenseI64ArrayAttr":$sources), [{
    build($_builder, $_state, event, kind, reduction, axes, stages, type, blocks,
          count, source, destination, sources, ::mlir::ValueRange(),
          ::llvm::APFloat(1.0));
  }]>];
  let assemblyFormat = [{
    $kind $reduction `over` $axes (`stages` $stages^)? (`from` $sources^)?
    $blocks `by` $count
    `of` $type $source `to` $destination (`where` $marks^)? (`filled` $filled^)?
  }] # operandTypes # optionalEvent;
}

def Exec_TransferOp : Exec_Binding<"transfer", [AttrSizedOperandSegments]> {
  let summary = "Sends to and receives from other stages, all at once";
  let description = [{
    It ends when every message has. A send waits for its receive, and messages
    between two stages match in order. An event is as for `exec.collective`.
  }];
  let arguments = (ins Arg<Variadic<Exec_Buffer>, "", [MemRead]>:$sends,
                       DenseI64ArrayAttr:$send_stages,
                       Arg<Variadic<Exec_Buffer>, "", [MemWrite]>:$receives,
                       DenseI64ArrayAttr:$receive_stages);
  let results = (outs Optional<Exec_Event>:$event);
  let assemblyFormat = [{
    `send` `(` $sends `)` `to` $send_stages
    `receive` `(` $receives `)` `from` $receive_stages
  }] # operandTypes # optionalEvent;
}

def Exec_CopyOp : Exec_Step<"copy"> {
  let summary = "Starts a copy to or from the host, beside later work";
  let description = [{
    Both buffers are in use until the event's one `exec.await`.
  }];
  let arguments = (ins Arg<Exec_Buffer, "", [MemRead]>:$source,
                       Arg<Exec_Buffer, "", [MemWrite]>:$destination);
  let results = (outs Exec_Event:$event);
  let assemblyFormat = "$source `to` $destination " # operandTypes;
}

def Exec_AwaitOp : Exec_Step<"await"> {
  let summary = "Makes later work wait for the op that gave the event";
  let arguments = (ins Exec_Event:$event);
  let assemblyFormat = "$event attr-dict";
  let hasVerifier = 0;
}

def Exec_ZeroOp : Exec_Step<"zero"> {
  let summary = "Fills a buffer with zeros";
  let arguments = (ins Arg<Exec_Buffer, "", [MemWrite]>:$buffer);
  let assemblyFormat = "$buffer " # operandTypes;
  let hasVerifier = 0;
}

def Exec_PoisonOp : Exec_Step<"poison"> {
  let summary = "Sets every bit of a buffer, which is NaN in each float type";
  let description = [{ It is no write: what follows may not read those bytes. }];
  let arguments = (ins Exec_Buffer:$buffer);
  let assemblyFormat = "$buffer " # operandTypes;
  let hasVerifier = 0;
}

def Exec_CallOp
    : Exec_Step<"call", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a routine";
  let description = [{
    `microbatch` and `site` hold for the length of the call. In the update, `site`
    is the row of an `exec.table` at which the buffers begin. `--exec-allocate`
    sets `frame`, where the callee's frame lies in the caller's.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee,
                       Variadic<Exec_Buffer>:$buffers,
                       OptionalAttr<Exec_Natural>:$microbatch,
                       OptionalAttr<Exec_Natural>:$site,
                       OptionalAttr<Exec_Natural>:$frame);
  let assemblyFormat = [{
    $callee `(` $buffers `)` (`microbatch` $microbatch^)? (`site` $site^)?
    (`frame` $frame^)? attr-dict (`:` type($buffers)^)?
  }];
  let hasVerifier = 0;
}

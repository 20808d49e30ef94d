//===- ExpertOps.td - Ops that take tokens to experts ------*- tablegen -*-===//
//
// Between `oslo.dispatch` and `oslo.combine`, tokens are rows: tensors of
// [batch, 1, rows, ...], sorted by expert. The second dimension numbers blocks
// of experts, of which one device has one. A row that holds no token may hold
// anything, even NaN. How many rows a rank reserves depends on the mesh.
//
//===----------------------------------------------------------------------===//

def Oslo_RouteOp : Oslo_Op<"route", [Pure,
    DeclareOpInterfaceMethods<ShardableOp>,
    DeclareOpInterfaceMethods<DifferentiableOp>,
    DeclareOpInterfaceMethods<CostedOp>]> {
  let summary = "Sorts the choices of each sample's tokens by expert";
  let description = [{
    `choices`, [batch, tokens, k], names distinct experts for each token. One
    that is out of range is dropped. A `capacity` above 0 promises that no expert
    is chosen more often than that in one sample, so that ranks may reserve less.
    There are tokens * k rows.

    `places` has the row of each choice, `sources` has token * k + choice for
    each row, and `groups` has the expert of each row. -1 stands for none.
  }];
  let arguments = (ins Oslo_IndexTensor:$choices, Oslo_Natural:$experts,
                       DefaultValuedAttr<Oslo_Natural, "0">:$capacity);
  let results = (outs Oslo_IndexTensor:$places, Oslo_IndexTensor:$sources,
                      Oslo_IndexTensor:$groups);
  let assemblyFormat =
      "$choices `experts` $experts (`capacity` $capacity^)? " # signature;
}

class Oslo_Exchange<string mnemonic> : Oslo_Primitive<mnemonic> {
  let arguments = (ins Oslo_FloatTensor:$input, Oslo_IndexTensor:$places,
                       Oslo_IndexTensor:$sources);
  let assemblyFormat = "$input `by` $places `,` $sources " # signature;
}

def Oslo_DispatchOp : Oslo_Exchange<"dispatch"> {
  let summary = "Copies each token to the rows that `oslo.route` gave it";
  let description = [{
    The input is [batch, tokens, ...], or [batch, tokens, k, ...] to send
    something else with each choice.
  }];
}

def Oslo_CombineOp : Oslo_Exchange<"combine"> {
  let summary = "Takes rows back to their tokens";
  let description = [{
    The transpose of `oslo.dispatch`. A result of [batch, tokens, ...] is the
    sum, in f32, of each token's rows, and one of [batch, tokens, k, ...] keeps
    them apart. A dropped choice gives zeros.
  }];
}

def Oslo_GroupedContractOp : Oslo_Primitive<"grouped_contract"> {
  let summary = "A contraction in which each row meets its own expert's matrix";
  let description = [{
    `lhs` holds rows, and so does either the result, as in `"bgrd,gfd->bgrf"`,
    or `rhs`, as in `"bgrf,bgrd->gfd"`. The third tensor has the experts first,
    under the index of the rows' second dimension. Its other indices are those
    of one tensor of rows and then those of the other, each in their order.

    Rows whose group is negative are neither read nor written. `filled` is the
    share of the rows that is expected to hold tokens, for the cost.
  }];
  let arguments = (ins StrAttr:$indices, Oslo_FloatTensor:$lhs,
                       Oslo_FloatTensor:$rhs, Oslo_IndexTensor:$groups,
                       Optional<Oslo_FloatTensor>:$into,
                       DefaultValuedAttr<F64Attr, "1">:$filled);
  let assemblyFormat = [{
    $indices $lhs `,` $rhs `by` $groups (`into` $into^)? (`filled` $filled^)?
  }] # signature;
  let extraClassDeclaration = [{
    Indices getParsedIndices() { return Indices(getIndices()); }
  }];
}

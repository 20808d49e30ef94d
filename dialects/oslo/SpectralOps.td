//===- SpectralOps.td - Changes of basis -------------------*- tablegen -*-===//

// Each needs one dimension whole, and links it to the one that takes its place.
// It is expanded only once it has been partitioned.
class Oslo_Spectral<string mnemonic>
    : Oslo_Primitive<mnemonic, [DeclareOpInterfaceMethods<ExpandableOp>]>;

def Oslo_FourierOp : Oslo_Spectral<"fourier"> {
  let summary = "Discrete Fourier transform along one dimension, in f32";
  let description = [{
    Element k of the result is `scale` times the sum of x[j] exp(-2 pi i j k /
    `length`), or with `inverse`, exp(+2 pi i j k / `length`). The operand holds
    the j from `input_start` on, and the rest are zero. The result holds the k
    from `result_start` on, and the rest are not computed.

    A complex tensor has a last dimension of its real and imaginary parts. A
    `real` operand lacks it, and a `real` result is the real part alone. With
    `half`, one side is real, and on the other each position but 0 and `length`
    / 2 counts twice, for its conjugate too.
  }];
  let arguments = (ins Oslo_FloatTensor:$input, Oslo_Natural:$dim,
                       Oslo_Natural:$length, F32Attr:$scale, UnitAttr:$inverse,
                       UnitAttr:$real_input, UnitAttr:$real_result,
                       UnitAttr:$half,
                       DefaultValuedAttr<Oslo_Natural, "0">:$input_start,
                       DefaultValuedAttr<Oslo_Natural, "0">:$result_start);
  let assemblyFormat = [{
    (`inverse` $inverse^)? (`half` $half^)? (`real` $real_input^)? $input
    `dim` $dim (`from` $input_start^)? `length` $length `scale` $scale
    (`real` $real_result^)? (`from` $result_start^)?
  }] # signature;
  let extraClassDeclaration = [{
    /// Up to here, angles are exact in 32-bit integers.
    static constexpr int64_t kMaxLength = 1 << 20;
  }];
}

def Oslo_TransformOp : Oslo_Spectral<"transform"> {
  let summary = "A contraction with a table that changes a basis, in f32";
  let description = [{
    It computes what `oslo.contract` would. `along` is an index that is summed
    over, and then one of the table that takes its place, as in
    `"bkm,mlk->blm" %field, %table along "kl"`.
  }];
  let arguments = (ins StrAttr:$indices, Oslo_FloatTensor:$input,
                       Oslo_FloatTensor:$table, StrAttr:$along);
  let assemblyFormat = "$indices $input `,` $table `along` $along " # signature;
}

//===- OsloOps.td - The ops of the oslo dialect ------------*- tablegen -*-===//

include "dialects/oslo/OsloAttrs.td"
include "dialects/oslo/OsloInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Oslo_Op<string mnemonic, list<Trait> traits = []>
    : Op<Oslo_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
  string signature = "attr-dict `:` functional-type(operands, results)";
}

class Oslo_TensorOf<list<Type> elements, string what>
    : Type<And<[RankedTensorOf<elements>.predicate,
                CPred<"::oslo::hasValidShape($_self)">]>,
           "non-empty, statically shaped tensor of " # what,
           "::mlir::RankedTensorType">;

def Oslo_Tensor
    : Oslo_TensorOf<[F32, BF16, F16, I32, I1], "f32, bf16, f16, i32 or i1">;
def Oslo_FloatTensor : Oslo_TensorOf<[F32, BF16, F16], "f32, bf16 or f16">;
def Oslo_IndexTensor : Oslo_TensorOf<[I32], "i32">;

def Oslo_Natural : ConfinedAttr<I64Attr, [IntNonNegative]> {
  let returnType = "int64_t";
  let convertFromStorage = "$_self.getInt()";
}

include "dialects/oslo/TensorOps.td"
include "dialects/oslo/SpectralOps.td"
include "dialects/oslo/ExpertOps.td"
include "dialects/oslo/StructureOps.td"

//===- Dialects.cpp - Dialects that are parsed, but not defined -----------===//

#include "tools/import/stablehlo/StableHlo.h"

#include "mlir/IR/DialectImplementation.h"

using namespace mlir;

static ParseResult refuseCustomForm(OpAsmParser &parser, OperationState &) {
  return parser.emitError(
      parser.getNameLoc(),
      "is in the custom form, wanted the generic one; print it with "
      "lowered.compiler_ir().operation.get_asm(print_generic_op_form=True, "
      "enable_debug_info=True)");
}

namespace oslo::stablehlo {

constexpr std::array<StringLiteral, 4> kNamespaces{"stablehlo", "chlo", "mhlo",
                                                   "sdy"};

template <unsigned Number> struct OpaqueDialect : Dialect {
  explicit OpaqueDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<OpaqueDialect>()) {
    allowUnknownOperations();
    allowUnknownTypes();
  }

  static StringRef getDialectNamespace() { return kNamespaces[Number]; }

  Attribute parseAttribute(DialectAsmParser &parser, Type) const override {
    return OpaqueAttr::get(StringAttr::get(getContext(), getNamespace()),
                           parser.getFullSymbolSpec(),
                           NoneType::get(getContext()));
  }

  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(refuseCustomForm);
  }
};

} // namespace oslo::stablehlo

void oslo::registerStableHloDialects(DialectRegistry &registry) {
  using stablehlo::OpaqueDialect;
  registry.insert<OpaqueDialect<0>, OpaqueDialect<1>, OpaqueDialect<2>,
                  OpaqueDialect<3>>();
}

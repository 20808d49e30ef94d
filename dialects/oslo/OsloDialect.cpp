//===- OsloDialect.cpp - Registration and tensor types --------------------===//

#include "dialects/oslo/OsloOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace oslo;

// Modes are quoted, since no keyword starts with a digit.
static ParseResult parseTensorMode(OpAsmParser &parser, TensorModeAttr &attr) {
  if (parser.parseOptionalKeyword("tp_mode"))
    return success();
  FailureOr<TensorMode> mode = FieldParser<TensorMode>::parse(parser);
  if (succeeded(mode))
    attr = TensorModeAttr::get(parser.getContext(), *mode);
  return success(succeeded(mode));
}

static void printTensorMode(OpAsmPrinter &printer, Operation *,
                            TensorModeAttr attr) {
  if (attr && attr.getValue() != TensorMode::OneD)
    printer << "tp_mode \"" << stringifyTensorMode(attr.getValue()) << '"';
}

#include "dialects/oslo/OsloDialect.cpp.inc"
#include "dialects/oslo/OsloInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/oslo/OsloOps.cpp.inc"

void OsloDialect::initialize() {
  registerAttributes();
  addOperations<
#define GET_OP_LIST
#include "dialects/oslo/OsloOps.cpp.inc"
      >();
}

bool oslo::hasValidShape(Type type) {
  constexpr int64_t kMaxRank = 12;
  constexpr double kMaxElements = 0x1p56;
  auto tensor = cast<RankedTensorType>(type);
  double elements = 1;
  for (int64_t extent : tensor.getShape()) {
    if (extent < 1)
      return false;
    elements *= static_cast<double>(extent);
  }
  return tensor.getRank() <= kMaxRank && elements <= kMaxElements;
}

int64_t oslo::getByteSize(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  return type.getNumElements() *
         llvm::divideCeil(type.getElementTypeBitWidth(), 8U);
}

double oslo::getTouchedBytes(Operation *op) {
  int64_t bytes = 0;
  for (Type type : op->getOperandTypes())
    bytes += getByteSize(type);
  for (Type type : op->getResultTypes())
    bytes += getByteSize(type);
  return static_cast<double>(bytes);
}

Type oslo::getScalarType(Type tensor) {
  Type element = cast<ShapedType>(tensor).getElementType();
  return isa<FloatType>(element) ? Float32Type::get(tensor.getContext())
                                 : element;
}

Value oslo::skipReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

bool oslo::isProduct(Operation *op) {
  return isa_and_nonnull<ContractOp, GroupedContractOp, ConvolutionOp>(op);
}

OpOperand *oslo::getTiedOperand(OpResult result) {
  Operation *op = result.getOwner();
  if (auto grouped = dyn_cast<GroupedContractOp>(op))
    return grouped.getInto() ? &grouped.getIntoMutable()[0] : nullptr;
  if (isProduct(op) || isa<ScatterOp>(op))
    return op->getNumOperands() == 3 ? &op->getOpOperand(2) : nullptr;
  if (auto loop = dyn_cast<LoopOp>(op))
    return result.getResultNumber() < loop.getSums().size()
               ? &loop.getSumsMutable()[result.getResultNumber()]
               : nullptr;
  auto fusion = dyn_cast<FusionOp>(op);
  if (!fusion)
    return nullptr;
  Value yielded = fusion.getBody()->back().getOperand(result.getResultNumber());
  auto inner = dyn_cast<OpResult>(yielded);
  OpOperand *tied = inner ? getTiedOperand(inner) : nullptr;
  auto argument = tied ? dyn_cast<BlockArgument>(tied->get()) : nullptr;
  return argument ? &op->getOpOperand(argument.getArgNumber()) : nullptr;
}

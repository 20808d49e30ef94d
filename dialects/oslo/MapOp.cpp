//===- MapOp.cpp - The elementwise op -------------------------------------===//

#include "dialects/oslo/ScalarCalculus.h"
#include "dialects/oslo/TensorBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace oslo;

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

static ParseResult parseShortBody(OpAsmParser &parser, SMLoc loc,
                                  StringRef name, FunctionType type,
                                  OperationState &result) {
  if (!RegisteredOperationName::lookup(name, parser.getContext()))
    return parser.emitError(loc) << "unknown op '" << name << "'";
  Block &body = result.regions.front()->emplaceBlock();
  for (Type input : type.getInputs())
    body.addArgument(getScalarType(input), result.location);
  ScalarBuilder s(result.location, body);
  Operation *op = s.OpBuilder::create(result.location, s.getStringAttr(name),
                                      body.getArguments(),
                                      getScalarType(type.getResult(0)));
  YieldOp::create(s, op->getResults());
  return success();
}

ParseResult MapOp::parse(OpAsmParser &parser, OperationState &result) {
  if (parser.parseAttribute(result.getOrAddProperties<Properties>().indices))
    return failure();
  SMLoc loc = parser.getCurrentLocation();
  StringRef shortBody;
  bool isShort = succeeded(parser.parseOptionalKeyword(&shortBody));

  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  auto parseInput = [&]() -> ParseResult {
    if (!isShort &&
        (parser.parseArgument(arguments.emplace_back()) || parser.parseEqual()))
      return failure();
    return parser.parseOperand(operands.emplace_back());
  };
  FunctionType type;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseInput) ||
      parser.parseOptionalAttrDict(result.attributes) ||
      parser.parseColonType(type) ||
      parser.resolveOperands(operands, type.getInputs(), loc, result.operands))
    return failure();
  if (type.getNumResults() != 1 || !isa<RankedTensorType>(type.getResult(0)) ||
      !llvm::all_of(type.getInputs(), llvm::IsaPred<RankedTensorType>))
    return parser.emitError(loc)
           << "map has type " << type << ", wanted tensors and one result";
  result.addTypes(type.getResults());

  Region *region = result.addRegion();
  if (isShort)
    return parseShortBody(parser, loc, shortBody, type, result);
  for (auto [argument, input] : llvm::zip_equal(arguments, type.getInputs()))
    argument.type = getScalarType(input);
  return parser.parseRegion(*region, arguments, /*enableNameShadowing=*/true);
}

/// The op that is the whole body, if its name says all there is to say.
static Operation *getShortBody(MapOp map) {
  Block &body = *map.getBody();
  Operation *op = &body.front();
  if (op->getNextNode() != &body.back() || op->getNumOperands() == 0 ||
      !llvm::equal(op->getOperands(), body.getArguments()) ||
      map.getYielded() != op->getResult(0))
    return nullptr;
  bool hasDefaults = llvm::all_of(op->getAttrs(), [](NamedAttribute attr) {
    auto fastMath = dyn_cast<arith::FastMathFlagsAttr>(attr.getValue());
    return fastMath && fastMath.getValue() == arith::FastMathFlags::none;
  });
  return hasDefaults ? op : nullptr;
}

void MapOp::print(OpAsmPrinter &printer) {
  Operation *shortBody = getShortBody(*this);
  printer << ' ' << getIndicesAttr() << ' ';
  if (shortBody)
    printer << shortBody->getName();
  printer << '(';
  llvm::interleaveComma(
      getOperation()->getOpOperands(), printer, [&](OpOperand &input) {
        if (!shortBody)
          printer << getBody()->getArgument(input.getOperandNumber()) << " = ";
        printer << input.get();
      });
  printer << ')';
  printer.printOptionalAttrDict((*this)->getAttrs(), {getIndicesAttrName()});
  printer << " : ";
  printer.printFunctionalType(*this);
  if (shortBody)
    return;
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

//===----------------------------------------------------------------------===//
// Verification
//===----------------------------------------------------------------------===//

static LogicalResult verifyScalarOp(Operation &op) {
  if (!isa<SettingOp, ModeOp>(op) &&
      !isa_and_nonnull<arith::ArithDialect, math::MathDialect>(op.getDialect()))
    return op.emitOpError(
        "is in a map, which holds only arith, math and oslo.setting ops");
  Type type = op.getResult(0).getType();
  if (op.getNumResults() != 1 || !(type.isF32() || type.isSignlessInteger(32) ||
                                   type.isSignlessInteger(1)))
    return op.emitOpError() << "yields " << op.getResultTypes()
                            << " in a map, wanted one f32, i32 or i1";
  if (type.isF32() && !isa<ModeOp>(op) && !hasDerivative(&op))
    return op.emitOpError(
        "has no known derivative; spell it with other arith and math ops");
  return success();
}

LogicalResult MapOp::verifyRegions() {
  if (failed(Indices::verify(*this, getIndices(), getOperandTypes())))
    return failure();
  Indices indices = getParsedIndices();
  for (StringRef term : indices.operands)
    if (size_t at = term.find_first_not_of(indices.result); at != term.npos)
      return emitOpError() << "drops index '" << term.substr(at, 1)
                           << "'; use oslo.reduce to sum over it";

  auto scalars = llvm::map_to_vector(getOperandTypes(), getScalarType);
  if (!llvm::equal(getBody()->getArgumentTypes(), scalars))
    return emitOpError() << "wanted body arguments of types " << scalars;
  Type wanted = getScalarType(getType());
  auto yield = dyn_cast<YieldOp>(getBody()->back());
  if (!yield || !llvm::equal(yield.getOperandTypes(), ArrayRef(wanted)))
    return emitOpError() << "must end in an oslo.yield of one " << wanted;
  for (Operation &op : getBody()->without_terminator())
    if (failed(verifyScalarOp(op)))
      return failure();
  return success();
}

//===----------------------------------------------------------------------===//
// Interfaces
//===----------------------------------------------------------------------===//

ShardingRule MapOp::getShardingRule() {
  Indices indices = getParsedIndices();
  return ShardingRule::fromTerms(*this, indices.operands, indices.result);
}

bool MapOp::isLinearIn(ArrayRef<bool> marked) {
  return isLinear(*getBody(), marked);
}

/// The `x` of a map that yields `x <= 0 ? 0 : x`; or null.
static Value findRectified(MapOp op) {
  auto choice = op.getYielded().getDefiningOp<arith::SelectOp>();
  auto test =
      choice ? choice.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  bool rectifies = test && test.getPredicate() == arith::CmpFPredicate::OLE &&
                   test.getLhs() == choice.getFalseValue() &&
                   matchPattern(test.getRhs(), m_AnyZeroFloat()) &&
                   matchPattern(choice.getTrueValue(), m_AnyZeroFloat());
  return rectifies ? test.getLhs() : nullptr;
}

SmallVector<Value> MapOp::buildGradients(TensorBuilder &b, Value grad,
                                         ArrayRef<bool> wanted) {
  // The result tells where a ReLU passed. After a residual sum, that is one
  // tensor to keep and to read in place of two.
  auto isWhole = [&](Value input) {
    return getTensorType(input).getNumElements() == getType().getNumElements();
  };
  Value derived = getYielded();
  if (Value x = findRectified(*this);
      x && llvm::count_if(getInputs(), isWhole) > 1) {
    derived = x;
    grad = b.map({grad, getResult()}, [](ScalarBuilder &s) {
      return (s[1] <= s[1].like(0)).select(s[0].like(0), s[0]);
    });
  }

  Indices indices = getParsedIndices();
  SmallVector<Value> inputs(getInputs());
  inputs.push_back(grad);
  SmallVector<StringRef> terms(indices.operands);
  terms.push_back(indices.result);

  SmallVector<Value> grads(wanted.size());
  for (unsigned wrt = 0; wrt < wanted.size(); ++wrt) {
    if (!wanted[wrt])
      continue;
    RankedTensorType type = getTensorType(inputs[wrt]);
    auto derive = [&](StringRef term, Type element) {
      auto derivative = [&](ScalarBuilder &s) {
        return buildDerivative(s, *getBody(), derived, wrt, s[wanted.size()]);
      };
      return b.map(Indices::join(terms, term), inputs, derivative, element);
    };
    if (terms[wrt].size() == indices.result.size()) {
      grads[wrt] = derive(terms[wrt], type.getElementType());
      continue;
    }
    // A broadcast operand sums over the indices that it lacks.
    std::string kept;
    llvm::copy_if(indices.result, std::back_inserter(kept),
                  [&](char index) { return terms[wrt].contains(index); });
    Value total =
        b.reduce(Reduction::Sum, Indices::join(indices.result, kept),
                 derive(indices.result, getTensorType(grad).getElementType()));
    grads[wrt] = b.map(Indices::join(StringRef(kept), terms[wrt]), total,
                       [](ScalarBuilder &s) { return s[0]; });
  }
  return grads;
}

OpCost MapOp::getCost() {
  // A polynomial, with its range reduction.
  constexpr double kMathFlops = 12;
  double perElement = 0;
  for (Operation &op : getBody()->without_terminator())
    if (op.getNumOperands() > 0)
      perElement += isa<math::MathDialect>(op.getDialect()) ? kMathFlops : 1;
  return {.scalarFlops = perElement * double(getType().getNumElements()),
          .bytes = getTouchedBytes(*this)};
}

//===- OsloAttrs.cpp - Meshes, layouts and other attributes ---------------===//

#include "dialects/oslo/OsloAttrs.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace oslo;

#include "dialects/oslo/OsloEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/oslo/OsloAttrs.cpp.inc"

void OsloDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/oslo/OsloAttrs.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Axes
//===----------------------------------------------------------------------===//

SmallVector<Axis> oslo::listAxes(AxisSet axes) {
  SmallVector<Axis> list;
  for (unsigned i = 0; i <= getMaxEnumValForAxis(); ++i)
    if (axes & axisBit(Axis(i)))
      list.push_back(Axis(i));
  return list;
}

static ParseResult parseAxes(AsmParser &parser, AxisSet &axes) {
  axes = 0;
  return parser.parseCommaSeparatedList(AsmParser::Delimiter::Braces, [&] {
    FailureOr<Axis> axis = FieldParser<Axis>::parse(parser);
    if (succeeded(axis))
      axes |= axisBit(*axis);
    return ParseResult(success(succeeded(axis)));
  });
}

static void printAxes(AsmPrinter &printer, AxisSet axes) {
  printer << '{';
  llvm::interleaveComma(listAxes(axes), printer.getStream());
  printer << '}';
}

Attribute AxesAttr::parse(AsmParser &parser, Type) {
  AxisSet axes = 0;
  if (parser.parseLess() || parseAxes(parser, axes) || parser.parseGreater())
    return {};
  return get(parser.getContext(), axes);
}

void AxesAttr::print(AsmPrinter &printer) const {
  printer << '<';
  printAxes(printer, getValue());
  printer << '>';
}

//===----------------------------------------------------------------------===//
// MeshAttr
//===----------------------------------------------------------------------===//

MeshAttr MeshAttr::get(MLIRContext *context, const AxisSizes &sizes,
                       int64_t microbatch) {
  using enum Axis;
  return get(context, sizes[Pipeline], sizes[Data], sizes[Microbatch],
             sizes[Tensor], microbatch, sizes[Expert], sizes[Context],
             sizes[Depth], sizes[Height], sizes[Width], sizes[TensorDepth],
             sizes[TensorRow]);
}

LogicalResult MeshAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               int64_t pp, int64_t dp, int64_t mb, int64_t tp,
                               int64_t microbatch, int64_t ep, int64_t cp,
                               int64_t d, int64_t h, int64_t w, int64_t td,
                               int64_t tr) {
  int64_t least =
      std::min({pp, dp, mb, tp, microbatch, ep, cp, d, h, w, td, tr});
  if (least < 1)
    return emitError() << "mesh has a size of " << least
                       << ", wanted 1 or more";
  double product = 1;
  for (int64_t size : {pp, dp, mb, tp, ep, cp, d, h, w, td, tr})
    product *= double(size);
  if (std::max(product, double(microbatch)) > 0x1p60)
    return emitError() << "mesh has sizes that multiply to more than 2^60";
  return success();
}

AxisSizes MeshAttr::getSizes() const {
  using enum Axis;
  return {{Pipeline, getPp()},  {Data, getDp()},    {Microbatch, getMb()},
          {Expert, getEp()},    {Context, getCp()}, {Depth, getD()},
          {Height, getH()},     {Width, getW()},    {TensorDepth, getTd()},
          {TensorRow, getTr()}, {Tensor, getTp()}};
}

int64_t MeshAttr::getSize(AxisSet axes) const {
  AxisSizes sizes = getSizes();
  int64_t size = 1;
  for (Axis axis : listAxes(axes))
    size *= sizes[axis];
  return size;
}

AxisSet MeshAttr::getActive(AxisSet axes) const {
  for (Axis axis : listAxes(axes))
    if (getSize(axis) == 1)
      axes &= ~axisBit(axis);
  return axes;
}

int64_t MeshAttr::getShardExtent(int64_t extent, AxisSet axes) const {
  int64_t shard = llvm::divideCeilSigned(extent, getSize(axes));
  if (axes & axisBit(Axis::Microbatch))
    shard = int64_t(llvm::alignTo(
        llvm::divideCeilSigned(extent, getSize(axes | axisBit(Axis::Expert))),
        llvm::divideCeilSigned(getMicrobatch(), getSize(axes & ~kBatchAxes))));
  // Without `ep`, a shard is exactly those of its ranks along `ep`, so that an
  // all-to-all never has to move samples along `dp` or `mb`.
  if ((axes & kBatchAxes) && !(axes & axisBit(Axis::Expert)) && getEp() > 1)
    return getEp() * getShardExtent(extent, axes | axisBit(Axis::Expert));
  if (axes & axisBit(Axis::Microbatch))
    return shard;
  // Tensor cores and wide accesses need rows of a multiple of 16 bytes. A long
  // row, such as a vocabulary, can be padded to one for next to nothing.
  constexpr int64_t kLongRow = 1024, kVector = 8, kTile = 64;
  if ((axes & kTensorAxes) && shard > kLongRow && shard % kVector)
    return llvm::alignTo(shard, kTile);
  return shard;
}

//===----------------------------------------------------------------------===//
// LayoutAttr
//===----------------------------------------------------------------------===//

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<AxisSet> splits;
  AxisSet sum = 0;
  AxisSet max = 0;
  auto parsePartial = [&](StringRef keyword, AxisSet &axes) -> ParseResult {
    if (parser.parseOptionalKeyword(keyword))
      return success();
    return parseAxes(parser, axes);
  };
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(
          AsmParser::Delimiter::Square,
          [&] { return parseAxes(parser, splits.emplace_back()); }) ||
      parsePartial("sum", sum) || parsePartial("max", max) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<LayoutAttr>(loc, parser.getContext(), splits, sum,
                                       max);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(getSplits(), printer,
                        [&](AxisSet axes) { printAxes(printer, axes); });
  printer << ']';
  if (getPartialSum())
    printAxes(printer << " sum ", getPartialSum());
  if (getPartialMax())
    printAxes(printer << " max ", getPartialMax());
  printer << '>';
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<AxisSet> splits, AxisSet partialSum,
                                 AxisSet partialMax) {
  SmallVector<AxisSet> uses(splits);
  uses.append({partialSum, partialMax});
  AxisSet seen = 0;
  for (AxisSet axes : uses) {
    if (seen & axes)
      return emitError() << "layout uses axis "
                         << stringifyAxis(listAxes(seen & axes).front())
                         << " twice";
    seen |= axes;
  }
  return success();
}

AxisSet LayoutAttr::getSplitAxes() const {
  AxisSet all = 0;
  for (AxisSet axes : getSplits())
    all |= axes;
  return all;
}

RankedTensorType LayoutAttr::getLocalType(Type global, MeshAttr mesh) const {
  auto type = cast<RankedTensorType>(global);
  SmallVector<int64_t> shape;
  for (auto [extent, axes] : llvm::zip_equal(type.getShape(), getSplits()))
    shape.push_back(mesh.getShardExtent(extent, axes));
  return type.clone(shape);
}

//===----------------------------------------------------------------------===//
// PlacementAttr
//===----------------------------------------------------------------------===//

LogicalResult
PlacementAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      int64_t stage, Remat, int64_t price, bool, int64_t chunk,
                      Offload, bool, int64_t pieces, int64_t choice) {
  if (std::min({stage, price, chunk, choice}) < 0)
    return emitError() << "a placement has a negative stage, price, chunk or "
                          "choice";
  if (pieces < 1)
    return emitError() << "a placement has " << pieces
                       << " pieces, wanted 1 or more";
  return success();
}

Placement PlacementAttr::getValue() const {
  return {getStage(),   getRemat(),  getPrice(),  getSwap(),  getChunk(),
          getOffload(), getReplay(), getPieces(), getChoice()};
}

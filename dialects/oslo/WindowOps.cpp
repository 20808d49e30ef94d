//===- WindowOps.cpp - Convolution and pooling ----------------------------===//

#include "dialects/oslo/TensorBuilder.h"
#include "dialects/oslo/Windows.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace oslo;

LogicalResult oslo::verifyWindows(Operation *op, ArrayRef<int64_t> taps,
                                  ArrayRef<int64_t> strides,
                                  ArrayRef<int64_t> padding,
                                  ArrayRef<int64_t> dilations) {
  constexpr int64_t kLimit = Window::kLimit;
  auto check = [&](StringRef name, ArrayRef<int64_t> values, int64_t least) {
    if (values.size() == taps.size() &&
        llvm::all_of(values, [&](int64_t value) {
          return value >= least && value <= kLimit;
        }))
      return true;
    op->emitOpError() << "has " << name << " [" << values << "], wanted "
                      << taps.size() << " numbers from " << least << " to "
                      << kLimit;
    return false;
  };
  return success(check("taps", taps, 1) && check("strides", strides, 1) &&
                 check("padding", padding, -kLimit) &&
                 check("dilations", dilations, 1));
}

/// Kernels and libraries compute positions in 32 bits.
static LogicalResult verifyReach(Operation *op, ArrayRef<Window> windows,
                                 ArrayRef<int64_t> extents,
                                 ArrayRef<int64_t> counts) {
  constexpr int64_t kLongest = int64_t{1} << 30;
  for (auto [window, extent, count] :
       llvm::zip_equal(windows, extents.take_back(windows.size()),
                       counts.take_back(windows.size())))
    if (std::max(extent, count) > kLongest || window.getReach(count) > kLongest)
      return op->emitOpError()
             << "slides " << count << " windows over " << extent
             << " positions, wanted all of them within 2^30";
  return success();
}

static SmallVector<int64_t> collect(ArrayRef<Window> windows,
                                    int64_t Window::*field) {
  return llvm::map_to_vector(
      windows, [&](const Window &window) { return window.*field; });
}

/// Ties dimension `dim` of the result and of the operands that have positions.
static void link(ShardingRule &rule, unsigned dim, ArrayRef<unsigned> operands,
                 bool inResult = true) {
  ShardingRule::Link &link = rule.links.emplace_back();
  for (unsigned operand : operands)
    link.push_back({/*inResult=*/false, operand, dim});
  if (inResult)
    link.push_back({/*inResult=*/true, /*tensor=*/0, dim});
}

//===----------------------------------------------------------------------===//
// ConvolutionOp
//===----------------------------------------------------------------------===//

OrderedShapes::OrderedShapes(ConvolutionOp op) {
  std::array<Value, 3> tensors{op.getLhs(), op.getRhs(), op};
  for (auto [shape, tensor] : llvm::zip_equal(storage, tensors))
    shape =
        Channels::ofConvolution(op.getChannelsLast())
            .toWritten(llvm::to_vector<5>(getTensorType(tensor).getShape()));
  ConvolutionShapes::operator=(
      of(op.getKind(), storage[0], storage[1], storage[2]));
}

Windows oslo::getWindows(ConvolutionOp op) {
  return getWindows(op, OrderedShapes(op).filter.drop_front(2));
}

Value oslo::convolve(TensorBuilder &b, ConvolutionKind kind, Value lhs,
                     Value rhs, ArrayRef<Window> windows, RankedTensorType type,
                     bool channelsLast, Value into) {
  return ConvolutionOp::create(
      b, type, kind, lhs, rhs, into, collect(windows, &Window::stride),
      collect(windows, &Window::padding), collect(windows, &Window::dilation),
      channelsLast);
}

LogicalResult oslo::verifyConvolution(Operation *op,
                                      const ConvolutionShapes &shapes) {
  auto [image, filter, features] = shapes;
  auto refuse = [&] {
    return op->emitOpError()
           << "has an image of [" << shapes.image << "], a filter of ["
           << shapes.filter << "] and features of [" << shapes.features
           << "], wanted ";
  };
  if (image.size() < 3 || image.size() > 5 || filter.size() != image.size() ||
      features.size() != image.size())
    return refuse() << "3, 4 or 5 dimensions in all of them";
  if (image[0] != features[0])
    return refuse() << "one batch";
  if (filter[0] != features[1])
    return refuse() << "a filter for each channel of the features";
  if (image[1] % filter[1] != 0 || filter[0] % countGroups(shapes) != 0)
    return refuse() << "channels that fall into equal groups";
  return success();
}

LogicalResult ConvolutionOp::verify() {
  OrderedShapes shapes(*this);
  return success(
      succeeded(verifyConvolution(*this, shapes)) &&
      succeeded(verifyWindows(*this, shapes.filter.drop_front(2), getStrides(),
                              getPadding(), getDilations())) &&
      succeeded(verifyReach(*this, getWindows(*this), shapes.image,
                            shapes.features)) &&
      succeeded(verifyProductTypes(*this)));
}

/// A grouped convolution splits by whole groups. Their number follows from the
/// shapes, so the same op serves for a shard.
ShardingRule ConvolutionOp::getShardingRule() {
  OrderedShapes shapes(*this);
  int64_t groups = countGroups(shapes);
  using Terms = ConvolutionRoles<std::string>;
  auto terms = (groups == 1 ? Terms{"ni", "oi", "no"} : Terms{"ng", "g_", "ng"})
                   .order(getKind());
  for (std::string &term : terms) {
    term.resize(shapes.image.size(), '_');
    term = Channels::ofConvolution(getChannelsLast()).toStored(term);
  }
  ShardingRule rule = ShardingRule::fromTerms(
      *this, {terms[0], terms[1], terms[2]}, StringRef(terms[2]));
  if (groups > 1)
    rule.factors[rule.operands[0][terms[0].find('g')]] = {
        groups,
        /*onlyEven=*/shapes.image[1] != groups || shapes.filter[0] != groups};
  unsigned first = getFirstPosition(*this);
  for (unsigned dim = first; dim < first + getStrides().size(); ++dim)
    if (getKind() == ConvolutionKind::Filter)
      link(rule, dim, {0, 1}, /*inResult=*/false);
    else
      link(rule, dim, {0});
  return rule;
}

bool ConvolutionOp::isLinearIn(ArrayRef<bool> marked) {
  return marked[0] != marked[1] && (!getInto() || marked[2]);
}

/// Each of the three tensors is a convolution of the other two.
SmallVector<Value> ConvolutionOp::buildGradients(TensorBuilder &b, Value grad,
                                                 ArrayRef<bool> wanted) {
  using enum ConvolutionKind;
  SmallVector<Value> grads(wanted.size(), grad);
  auto tensors = ConvolutionRoles<Value>::of(
      getKind(), getLhs(), getRhs(),
      b.convert(grad, getElementTypeOrSelf(getLhs())));
  auto kinds =
      ConvolutionRoles<ConvolutionKind>{Transposed, Filter, Forward}.order(
          getKind());
  for (unsigned operand : {0, 1}) {
    if (!wanted[operand])
      continue;
    auto [lhs, rhs, like] = tensors.order(kinds[operand]);
    grads[operand] = convolve(b, kinds[operand], lhs, rhs, getWindows(*this),
                              getTensorType(like), getChannelsLast());
  }
  return grads;
}

OpCost ConvolutionOp::getCost() {
  OrderedShapes shapes(*this);
  return {.productFlops =
              2.0 * double(ShapedType::getNumElements(shapes.features)) *
              double(ShapedType::getNumElements(shapes.filter.drop_front())),
          .bytes = getTouchedBytes(*this)};
}

//===----------------------------------------------------------------------===//
// PoolOp and UnpoolOp
//===----------------------------------------------------------------------===//

template <typename Op, typename... Leading>
static Value createPooling(TensorBuilder &b, ArrayRef<Window> windows,
                           Leading... leading) {
  return Op::create(b, leading..., collect(windows, &Window::taps),
                    collect(windows, &Window::stride),
                    collect(windows, &Window::padding),
                    collect(windows, &Window::dilation));
}

Value oslo::pool(TensorBuilder &b, PoolKind kind, Value input,
                 ArrayRef<Window> windows, ArrayRef<int64_t> counts) {
  RankedTensorType type = getTensorType(input);
  SmallVector<int64_t> shape(type.getShape().drop_back(counts.size()));
  llvm::append_range(shape, counts);
  Type element =
      kind == PoolKind::ArgMax ? b.getI32Type() : type.getElementType();
  return createPooling<PoolOp>(b, windows, type.clone(shape, element), kind,
                               input);
}

template <typename Op> static LogicalResult verifyPooling(Op op, Type element) {
  ArrayRef<int64_t> from = op.getInput().getType().getShape();
  ArrayRef<int64_t> to = op.getType().getShape();
  size_t sliding = op.getTaps().size();
  if (from.size() != to.size() || sliding > from.size() ||
      from.drop_back(sliding) != to.drop_back(sliding))
    return op.emitOpError() << "makes [" << to << "] of [" << from
                            << "], wanted them to differ only in their last "
                            << sliding << " dimensions";
  if (op.getType().getElementType() != element)
    return op.emitOpError() << "yields " << op.getType().getElementType()
                            << ", wanted " << element;
  if (failed(verifyWindows(op, op.getTaps(), op.getStrides(), op.getPadding(),
                           op.getDilations())))
    return failure();
  Windows windows = getWindows(op, op.getTaps());
  double span = 1;
  for (const Window &window : windows)
    span *= double(window.getSpan());
  if (span > INT32_MAX)
    return op.emitOpError()
           << "has taps [" << op.getTaps()
           << "], wanted them to span fewer than 2^31 elements";
  if (isa<UnpoolOp>(op))
    std::swap(from, to);
  return verifyReach(op, windows, from, to);
}

/// It splits along the dimensions over which no window slides.
template <typename Op> static ShardingRule getPoolingRule(Op op) {
  RankedTensorType type = op.getType();
  std::string term = Indices::ofRank(type.getRank());
  size_t dim = term.size() - op.getTaps().size();
  for (const Window &window : getWindows(op, op.getTaps())) {
    if (window != Window() ||
        type.getDimSize(dim) != op.getInput().getType().getDimSize(dim))
      term[dim] = '_';
    ++dim;
  }
  ShardingRule rule =
      ShardingRule::fromTerms(op, {term, term}, StringRef(term));
  for (auto [index, letter] : llvm::enumerate(term))
    if (letter == '_')
      link(rule, index, llvm::to_vector(llvm::seq(op->getNumOperands())));
  return rule;
}

int64_t oslo::countVisits(Operation *op) {
  if (auto pooling = dyn_cast<PoolOp>(op))
    return llvm::product_of(pooling.getTaps());
  int64_t visits = 1;
  if (auto unpool = dyn_cast<UnpoolOp>(op))
    for (const Window &window : getWindows(unpool, unpool.getTaps()))
      visits *= window.countOverlapping();
  return visits;
}

static OpCost getPoolingCost(Operation *op) {
  return {.scalarFlops =
              double(countVisits(op)) *
              double(getTensorType(op->getResult(0)).getNumElements()),
          .bytes = getTouchedBytes(op)};
}

LogicalResult PoolOp::verify() {
  return verifyPooling(*this, getKind() == PoolKind::ArgMax
                                  ? IntegerType::get(getContext(), 32)
                                  : getElementTypeOrSelf(getInput()));
}

ShardingRule PoolOp::getShardingRule() { return getPoolingRule(*this); }

bool PoolOp::isLinearIn(ArrayRef<bool> marked) {
  return getKind() == PoolKind::Sum;
}

SmallVector<Value> PoolOp::buildGradients(TensorBuilder &b, Value grad,
                                          ArrayRef<bool> wanted) {
  Windows windows = getWindows(*this, getTaps());
  Value chosen;
  if (getKind() == PoolKind::Max)
    chosen = pool(b, PoolKind::ArgMax, getInput(), windows,
                  getType().getShape().take_back(windows.size()));
  return {
      createPooling<UnpoolOp>(b, windows, getInput().getType(), grad, chosen)};
}

OpCost PoolOp::getCost() { return getPoolingCost(*this); }

LogicalResult UnpoolOp::verify() {
  ArrayRef<int64_t> shape = getInput().getType().getShape();
  if (getChosen() && getChosen().getType().getShape() != shape)
    return emitOpError() << "chooses by " << getChosen().getType()
                         << ", wanted the shape [" << shape << "]";
  return verifyPooling(*this, getElementTypeOrSelf(getInput()));
}

ShardingRule UnpoolOp::getShardingRule() { return getPoolingRule(*this); }

bool UnpoolOp::isLinearIn(ArrayRef<bool> marked) {
  return !getChosen() || !marked[1];
}

OpCost UnpoolOp::getCost() { return getPoolingCost(*this); }

//===- Libraries.cpp - Shardings through products and attention -----------===//

#include "dialects/oslo/Windows.h"
#include "passes/check/Rings.h"
#include "passes/check/Rule.h"
#include "passes/check/Tiles.h"
#include "passes/check/Work.h"

using namespace mlir;
using namespace oslo;

/// The letters of the dimensions that windows slide over.
constexpr StringLiteral kPositions = "xyz";

/// `letters` name the extents of `shape`. Those in upper case are never split.
static Rule::Tensor spell(StringRef term, StringRef letters,
                          ArrayRef<int64_t> shape) {
  Rule::Tensor tensor;
  for (char letter : term) {
    tensor.shape.push_back(shape[letters.find(letter)]);
    tensor.factors.push_back(letter >= 'a' ? letter : -1);
  }
  return tensor;
}

/// `tensors` are the two operands and the result.
static FailureOr<Contents> multiply(Operation *op, const Ranks &ranks,
                                    std::array<Rule::Tensor, 3> tensors,
                                    const Contents &a, const Contents &b) {
  Rule rule;
  for (char letter : kPositions)
    rule.limits[letter] = kTileAxes;
  rule.name = "the product";
  rule.operands = {tensors[0], tensors[1]};
  rule.results = {tensors[2]};
  rule.isLinearIn = [](ArrayRef<bool> marked) {
    return marked[0] != marked[1];
  };
  FailureOr<SmallVector<Contents>> results = rule.apply(op, ranks, {a, b});
  if (failed(results))
    return failure();
  return results->front();
}

FailureOr<Contents> oslo::inferProduct(exec::MatmulOp op, const Ranks &ranks,
                                       const Contents &a, const Contents &b) {
  auto tensor = [&](StringRef term) {
    return spell(term, "bmnk", op.getShape());
  };
  return multiply(op, ranks,
                  {tensor(op.getTransposeA() ? "bkm" : "bmk"),
                   tensor(op.getTransposeB() ? "bnk" : "bkn"), tensor("bmn")},
                  a, b);
}

/// Along `ep`, rows meet the weights of other experts on each rank. They must
/// have been traded, which leaves them split on their one block of experts.
static FailureOr<Readings> inferAlongExperts(exec::MatmulOp op,
                                             const Ranks &ranks,
                                             ArrayRef<Readings> operands) {
  bool sumsRows = op.getTransposeA();
  for (auto [index, operand] : llvm::enumerate(operands)) {
    bool isSplit =
        index == 1 && !sumsRows
            ? operand.split == 1 || operand.split == Readings::kAnywhere
            : operand.thin;
    if (operand.same || !isSplit)
      return refuseOperands(op, "the product of experts", Axis::Expert,
                            operands);
  }
  Readings result = sumsRows ? ranks.getSplit(Axis::Expert, 1, op.getShape()[0])
                             : operands.front();
  result.origin = op;
  return result;
}

FailureOr<Contents> oslo::inferGroupedProduct(exec::MatmulOp op,
                                              const Ranks &ranks,
                                              const Contents &a,
                                              const Contents &b,
                                              const Contents &groups) {
  auto tensor = [&](StringRef term) {
    return spell(term, "Gmnk", op.getShape());
  };
  Rule rule;
  rule.name = "the grouped product";
  if (op.getTransposeA()) {
    rule.operands = {tensor("km"), tensor("kn"), tensor("k")};
    rule.results = {tensor("Gmn")};
  } else {
    rule.operands = {tensor("mk"), tensor(op.getTransposeB() ? "Gnk" : "Gkn"),
                     tensor("m")};
    rule.results = {tensor("mn")};
  }
  rule.isLinearIn = [](ArrayRef<bool> marked) {
    return marked[0] != marked[1] && !marked[2];
  };
  bool hasEp = ranks.mesh.getEp() > 1;
  SmallVector<Contents, 3> operands{a, b, groups};
  if (failed(checkTrips(op, rule.name, operands)))
    return failure();
  for (Contents &operand : operands)
    if (hasEp)
      operand[Axis::Expert] = {.same = true};
  FailureOr<SmallVector<Contents>> results = rule.apply(op, ranks, operands);
  if (failed(results))
    return failure();
  Contents &result = results->front();
  if (!hasEp || result.isZero)
    return result;
  if (!(groups.awayAxes & axisBit(Axis::Expert)))
    return LogicalResult(emitErrorIn(op)
                         << "lacks an all-to-all over ep: its rows are those "
                            "that the rank sorted");
  FailureOr<Readings> alongExperts = inferAlongExperts(
      op, ranks, {a[Axis::Expert], b[Axis::Expert], groups[Axis::Expert]});
  if (failed(alongExperts))
    return failure();
  result[Axis::Expert] = *alongExperts;
  return result;
}

/// Windows slide over a tile and its halos as over a whole image.
FailureOr<Contents> oslo::inferProduct(exec::ConvolutionOp op,
                                       const Ranks &ranks, const Contents &a,
                                       const Contents &b) {
  Windows windows = getWindows(op, op.getFilter().drop_front(2));
  bool isTransposed = op.getKind() == ConvolutionKind::Transposed;
  auto channels = Channels::ofConvolution(op.getChannelsLast());
  auto slid = channels.toStored(
      llvm::to_vector(isTransposed ? op.getFeatures() : op.getImage()));
  auto counts = llvm::to_vector(op.getFeatures().drop_front(2));
  if (op.getChannelsLast()) {
    windows.emplace_back();
    counts.push_back(slid.back());
  }
  if (failed(checkHalos(op, ranks, a, slid, windows,
                        isTransposed ? ArrayRef<int64_t>() : ArrayRef(counts))))
    return failure();
  bool isGrouped = op.getImage()[1] != op.getFilter()[1];
  auto tensor = [&](StringRef dense, StringRef grouped, ArrayRef<int64_t> shape,
                    StringRef positions) {
    std::string term = (isGrouped ? grouped : dense).str();
    term += positions.take_front(op.getStrides().size());
    return spell(channels.toStored(term), term, shape);
  };
  ConvolutionRoles<Rule::Tensor> tensors{
      tensor("ni", "ng", op.getImage(), kPositions),
      tensor("oi", "gI", op.getFilter(), /*taps, never split=*/"TUV"),
      tensor("no", "ng", op.getFeatures(), kPositions)};
  return multiply(op, ranks, tensors.order(op.getKind()), a, b);
}

/// Without the dimensions that it is broadcast over.
static std::string getBiasTerm(exec::AttentionOp op) {
  std::string term;
  if (std::optional<Type> bias = op.getBias())
    for (auto [letter, extent] : llvm::zip_equal(
             StringRef("bhgqK"), cast<ShapedType>(*bias).getShape()))
      if (extent > 1)
        term.push_back(letter);
  return term;
}

/// All that has a row for each query or key must be in the order that `op`
/// masks by.
static LogicalResult checkStripes(exec::AttentionOp op, MeshAttr mesh,
                                  ArrayRef<StringRef> terms,
                                  ArrayRef<Contents> inputs) {
  RingAttr ring = op.getRingAttr();
  bool isStriped = ring && ring.getStriped() > 0;
  AxisSet axes = isStriped ? mesh.getActive(ring.getAxes().getValue()) : 0;
  for (auto [index, term, input] : llvm::enumerate(terms, inputs))
    if (term.find_first_of("qD") != StringRef::npos && !input.isZero &&
        input.awayAxes != axes)
      return emitErrorIn(op) << "wanted input " << index << " in "
                             << (isStriped ? "stripes" : "contiguous shards");
  return success();
}

FailureOr<SmallVector<Contents>>
oslo::inferAttention(exec::AttentionOp op, const Ranks &ranks,
                     ArrayRef<Contents> inputs) {
  StringRef query = "bqhgD", key = "bKhD", rows = "bqhg", tokens = "bK";
  std::string biasTerm = getBiasTerm(op);
  StringRef bias = biasTerm;
  SmallVector<StringRef> operands{query,
                                  key,
                                  key,
                                  op.getMasked() ? tokens : query,
                                  op.getPacked() ? tokens : query,
                                  op.getBias() ? bias : query,
                                  op.getDropout().isZero() ? query : rows};
  SmallVector<StringRef> results{query, rows};
  if (op.getBackward()) {
    operands.append({query, rows, query});
    results = {query, key, key, rows};
  }
  if (op.getBiasGrad())
    results.push_back(bias);

  if (failed(checkStripes(op, ranks.mesh, operands, inputs)))
    return failure();

  auto tensor = [&](StringRef term) {
    return spell(term, "bqKhgD", op.getShape());
  };
  Rule rule;
  rule.name = "attention";
  llvm::append_range(rule.operands, llvm::map_range(operands, tensor));
  llvm::append_range(rule.results, llvm::map_range(results, tensor));
  rule.isLinearIn = [](ArrayRef<bool>) { return false; };
  // Only a hop of a ring knows where its queries are in the sequence.
  bool needsPlaces = op.getCausal() || op.getWindow() || op.getPacked();
  rule.limits['q'] = needsPlaces ? 0 : kStageAxes;
  if (!op.getRing())
    return rule.apply(op, ranks, inputs);

  rule.limits['q'] |= op.getRing()->getAxes().getValue();
  Hop hop(op, ranks);
  SmallVector<Contents> taken(inputs);
  if (failed(hop.takeKeys(taken)))
    return failure();
  FailureOr<SmallVector<Contents>> found = rule.apply(op, ranks, taken);
  if (failed(found) || failed(hop.giveTerms(*found)))
    return failure();
  return found;
}

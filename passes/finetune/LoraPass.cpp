//===- LoraPass.cpp - Low-rank adapters beside frozen products ------------===//
//
// x W becomes x W + alpha / rank * (dropout(x) A) B. The adapter's two weights
// have the factors of W, so they are split wherever it is.
//
//===----------------------------------------------------------------------===//

#include "dialects/oslo/Files.h"
#include "dialects/oslo/Names.h"
#include "dialects/oslo/Segment.h"
#include "dialects/oslo/Source.h"
#include "dialects/oslo/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/finetune/NamePattern.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <cmath>

namespace oslo {
#define GEN_PASS_DEF_LORAPASS
#include "passes/Passes.h.inc"
} // namespace oslo

using namespace mlir;
using namespace oslo;

constexpr StringLiteral kAdapterConfigFile = "adapter_config.json";
constexpr StringLiteral kTargetsFlag = "--lora-targets";
constexpr StringLiteral kSiteAttr = "site";
/// Stands in until all sites are numbered anew.
constexpr int64_t kNewSite = INT64_MAX;
constexpr StringLiteral kLetters =
    "rstuvwxyzabcdefghijklmnopqABCDEFGHIJKLMNOPQRSTUVWXYZ";

//===----------------------------------------------------------------------===//
// Finding the products
//===----------------------------------------------------------------------===//

namespace {
/// Some dimensions of a weight.
struct Features {
  std::string term;
  SmallVector<int64_t> shape;
};

/// A product that sums over some dimensions of a weight, and gives the others.
struct Linear {
  Value getInput() {
    return product.getOperand(product.getLhs() == weight.getResult());
  }

  ContractOp product;
  ParameterOp weight;
  StringRef inputTerm, module;
  Features in = {}, out = {};
  /// Whether the weight is [in, out].
  bool isTransposed = false;
};
} // namespace

/// The location tells which name of a tied weight this product goes by.
static StringRef getModuleName(ContractOp product, ParameterOp weight) {
  SmallVector<StringRef> modules = getAllNames(weight);
  for (StringRef &name : modules)
    for (StringRef suffix : {".weight", ".kernel", "/kernel"})
      if (name.consume_back(suffix))
        break;
  auto place = dyn_cast<NameLoc>(product.getLoc());
  return place && llvm::is_contained(modules, place.getName().getValue())
             ? place.getName().getValue()
             : modules.front();
}

/// PEFT adapts a module's calls, so it has no adapter for a weight that another
/// module applies, as `nn.MultiheadAttention` does with its projections.
static bool isAppliedByOtherModule(Linear &linear) {
  Source source(linear.product);
  return source.opName.starts_with("aten.") && source.module != linear.module &&
         !linear.weight.getName().ends_with("kernel");
}

static std::optional<Linear> matchLinear(ContractOp product) {
  unsigned side = product.getRhs().getDefiningOp<ParameterOp>() ? 1 : 0;
  auto weight = product.getOperand(side).getDefiningOp<ParameterOp>();
  Value input = product.getOperand(1 - side);
  if (!weight || weight.isBuffer() || input.getDefiningOp<ParameterOp>())
    return std::nullopt;
  Indices indices = product.getParsedIndices();
  Linear linear{product, weight, indices.operands[1 - side],
                getModuleName(product, weight)};
  StringRef term = indices.operands[side];
  for (auto [index, extent] :
       llvm::zip_equal(term, weight.getType().getShape())) {
    bool isOut = indices.result.contains(index);
    if (isOut && linear.inputTerm.contains(index))
      return std::nullopt;
    Features &features = isOut ? linear.out : linear.in;
    features.term += index;
    features.shape.push_back(extent);
  }
  if (linear.in.term.empty() || linear.out.term.empty() ||
      isAppliedByOtherModule(linear))
    return std::nullopt;
  linear.isTransposed = term.starts_with(linear.in.term);
  return linear;
}

/// A head with one output is no `Linear`, so the last of those may be a layer.
static bool isHead(ContractOp product) {
  for (Operation *op = product->getNextNode(); op; op = op->getNextNode())
    if (isa<ContractOp>(op) && appliesWeight(op, [](Value operand) {
          return bool(operand.getDefiningOp<ParameterOp>());
        }))
      return false;
  return true;
}

/// Whether experts are chosen by the result of `op`, or by a function of it.
static bool isRouter(Operation *op) {
  return llvm::any_of(op->getUsers(), [](Operation *user) {
    return isa<TopKOp>(user) || (isa<SoftmaxOp, MapOp>(user) &&
                                 user->getNumOperands() == 1 && isRouter(user));
  });
}

static FailureOr<SmallVector<Linear, 0>> findTargets(ModelOp model,
                                                     StringRef pattern) {
  SmallVector<Linear, 0> found;
  for (ContractOp product : model.getOps<ContractOp>())
    if (std::optional<Linear> linear = matchLinear(product))
      found.push_back(std::move(*linear));
  if (found.empty())
    return emitError(
        UnknownLoc::get(model.getContext()),
        "--lora adapts products with a weight, but this model has none");
  if (pattern.empty()) {
    auto routes = [](Linear &linear) { return isRouter(linear.product); };
    // As PEFT's "all-linear" does, this leaves out the head and routers.
    if (found.size() > 1 && isHead(found.back().product))
      found.pop_back();
    if (!llvm::all_of(found, routes))
      llvm::erase_if(found, routes);
    return found;
  }

  FailureOr<llvm::Regex> regex =
      compileNamePattern(pattern, kTargetsFlag, model.getContext());
  if (failed(regex))
    return failure();
  auto modules = llvm::map_to_vector(found, std::mem_fn(&Linear::module));
  llvm::erase_if(found, [&](Linear &linear) {
    StringRef name = linear.weight.getName();
    return !regex->match(linear.module) &&
           !(name.starts_with(linear.module) && regex->match(name));
  });
  if (found.empty())
    return refuseUnmatched(pattern, kTargetsFlag, "product with a weight",
                           modules, model.getContext());
  return found;
}

//===----------------------------------------------------------------------===//
// Adding the adapters
//===----------------------------------------------------------------------===//

namespace {
struct Adapter {
  Value a, b;
  bool isTransposed = false;
};

struct LoraPass : oslo::impl::LoraPassBase<LoraPass> {
  using Base::Base;

  void runOnOperation() override;

private:
  double getAlpha() const { return alpha == 0 ? double(rank) : double(alpha); }
  LogicalResult checkOptions();
  Adapter createAdapter(TensorBuilder &b, Linear &linear);
  LogicalResult adapt(Linear &linear, Adapter &adapter);
  std::string describe(const llvm::MapVector<StringRef, Adapter> &adapters);
};
} // namespace

Adapter LoraPass::createAdapter(TensorBuilder &b, Linear &linear) {
  auto create = [&](StringRef part, ArrayRef<int64_t> rows,
                    ArrayRef<int64_t> columns, double deviation) -> Value {
    SmallVector<int64_t> shape(rows);
    llvm::append_range(shape, columns);
    return ParameterOp::create(
        b, linear.weight.getType().clone(shape),
        b.getStringAttr("base_model.model." + linear.module + "." + part +
                        ".weight"),
        b.getF32FloatAttr(0), b.getF32FloatAttr(float(deviation)),
        shape.size() == 2 ? nullptr
                          : b.getDenseI64ArrayAttr({llvm::product_of(rows),
                                                    llvm::product_of(columns)}),
        /*aliases=*/nullptr, /*layout=*/nullptr);
  };
  int64_t width = rank;
  // The variance of the uniform distribution that PEFT draws from.
  double deviation =
      1 / std::sqrt(3 * double(llvm::product_of(linear.in.shape)));
  return {create("lora_A", width, linear.in.shape, deviation),
          create("lora_B", linear.out.shape, width, /*deviation=*/0),
          linear.isTransposed};
}

/// Adapters go before all the products of their input. Those stay side by side,
/// where they can be stacked, and their partial gradients meet before any
/// other.
static Operation *findStartOfRun(Linear &linear) {
  Operation *first = linear.product;
  for (Operation *op = first->getPrevNode(); op; op = op->getPrevNode()) {
    auto product = dyn_cast<ContractOp>(op);
    if (!product)
      continue;
    std::optional<Linear> other = matchLinear(product);
    if (!other || !other->weight.isFrozen() ||
        other->getInput() != linear.getInput())
      break;
    first = op;
  }
  return first;
}

LogicalResult LoraPass::adapt(Linear &linear, Adapter &adapter) {
  ContractOp product = linear.product;
  TensorBuilder b(product);
  b.setInsertionPoint(findStartOfRun(linear));
  if (!adapter.a)
    adapter = createAdapter(b, linear);
  if (getTensorType(adapter.a).getShape().drop_front() !=
          ArrayRef(linear.in.shape) ||
      adapter.isTransposed != linear.isTransposed)
    return emitError(product.getLoc())
           << "'" << linear.module
           << "' is applied along different dimensions, "
           << "so one adapter cannot serve it; leave it out of "
           << kTargetsFlag;

  StringRef result = product.getParsedIndices().result;
  std::string inner(1,
                    kLetters[kLetters.find_first_not_of(product.getIndices())]);
  std::string narrow;
  llvm::copy_if(result, std::back_inserter(narrow),
                [&](char index) { return linear.inputTerm.contains(index); });
  narrow += inner;

  Value input = linear.getInput();
  if (dropout > 0)
    input = DropoutOp::create(b, input.getType(), input,
                              APFloat(float(dropout)), kNewSite);
  Value low = b.contract(
      Indices::join({linear.inputTerm, inner + linear.in.term}, narrow), input,
      adapter.a);
  Value scaled = low;
  if (double scale = getAlpha() / double(rank); scale != 1)
    scaled = b.map(low, [&](ScalarBuilder &s) { return s[0] * scale; });
  Value high =
      b.contract(Indices::join({narrow, linear.out.term + inner}, result),
                 scaled, adapter.b, product.getType().getElementType());
  b.setInsertionPointAfter(product);
  Value sum = b.add(product, high);
  product.getResult().replaceAllUsesExcept(sum, sum.getDefiningOp());

  if (StringAttr name = getActivationName(product)) {
    sum.getDefiningOp()->setDiscardableAttrs(
        product->getDiscardableAttrDictionary());
    product->removeDiscardableAttr(kNameAttr);
    product->setAttr(kPartOfAttr, name);
    high.getDefiningOp()->setAttr(kPartOfAttr, name);
    nameActivation(scaled, (name.getValue() + ".lora").str(), input);
  }
  return success();
}

/// Layers share a segment only if their sites count up alike.
static void renumberSites(ModelOp model) {
  DenseMap<int64_t, int64_t> known;
  int64_t count = 0;
  for (Operation &op : *model.getBody()) {
    auto site = op.getAttrOfType<IntegerAttr>(kSiteAttr);
    if (!site)
      continue;
    int64_t number =
        site.getInt() == kNewSite
            ? count
            : known.try_emplace(site.getInt(), count).first->second;
    count += number == count;
    op.setAttr(kSiteAttr, IntegerAttr::get(site.getType(), number));
  }
}

std::string
LoraPass::describe(const llvm::MapVector<StringRef, Adapter> &adapters) {
  llvm::json::Array modules;
  for (StringRef module : adapters.keys())
    modules.push_back(llvm::json::fixUTF8(module));
  return llvm::formatv(
      "{0:2}\n", llvm::json::Value(llvm::json::Object{
                     {"peft_type", "LORA"},
                     {"r", int64_t(rank)},
                     {"lora_alpha", getAlpha()},
                     {"lora_dropout", double(dropout)},
                     {"fan_in_fan_out", adapters.front().second.isTransposed},
                     {"target_modules", std::move(modules)}}));
}

LogicalResult LoraPass::checkOptions() {
  constexpr int64_t kMaxRank = 1 << 16;
  auto refuse = [&] { return emitError(UnknownLoc::get(&getContext())); };
  if (rank < 1 || rank > kMaxRank)
    return refuse() << "--lora is " << int64_t(rank)
                    << ", wanted a rank from 1 to " << kMaxRank;
  if (!(alpha >= 0 && alpha <= std::numeric_limits<float>::max()))
    return refuse() << "--lora-alpha is " << double(alpha)
                    << ", wanted a finite number above 0";
  if (!(dropout >= 0 && float(dropout) < 1))
    return refuse() << "--lora-dropout is " << double(dropout)
                    << ", wanted a rate from 0 to below 1";
  if (!getFile(getOperation(), kAdapterConfigFile).empty())
    return refuse() << "the model has an adapter already; drop --lora";
  return success();
}

void LoraPass::runOnOperation() {
  FailureOr<ModelOp> model = getModel(getOperation(), Form::Model);
  if (failed(model) || failed(checkOptions()))
    return signalPassFailure();
  FailureOr<SmallVector<Linear, 0>> found = findTargets(*model, targets);
  if (failed(found))
    return signalPassFailure();
  for (ParameterOp parameter : model->getOps<ParameterOp>())
    if (parameter.isTrained())
      parameter.setRole(ParameterRole::Frozen);

  llvm::MapVector<StringRef, Adapter> adapters;
  for (Linear &linear : *found)
    if (failed(adapt(linear, adapters[linear.module])))
      return signalPassFailure();
  if (dropout > 0)
    renumberSites(*model);
  setFile(getOperation(), kAdapterConfigFile, describe(adapters));
}

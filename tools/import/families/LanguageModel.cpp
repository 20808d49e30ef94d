//===- LanguageModel.cpp - What causal language models share --------------===//

#include "tools/import/families/LanguageModel.h"

#include "dialects/oslo/Names.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace oslo;

constexpr int64_t kIgnoredLabel = -100;
constexpr StringLiteral kHeadWeight = "lm_head.weight";

void oslo::checkSequence(Config &config, StringRef key, int64_t maxPositions,
                         int64_t sequence) {
  if (sequence > maxPositions)
    config.refuse(key, llvm::formatv("a sequence of {0} tokens is longer than "
                                     "the {1} that it allows; lower --seq",
                                     sequence, maxPositions));
  if (sequence < 2)
    config.refuse(key, "predicting a next token takes a sequence of 2 or more");
}

int64_t oslo::readLayerCount(Config &config, StringRef key, int64_t fallback) {
  constexpr int64_t kMaxLayers = 10000;
  return config.getInteger(key, 1, kMaxLayers).value_or(fallback);
}

LanguageModelBuilder::LanguageModelBuilder(
    ModelOp model, const StepShape &shape, int64_t sequence,
    int64_t maxPositions, int64_t vocabulary, StringRef basePrefix)
    : TensorBuilder(model.getLoc(), model.getContext()), element(shape.element),
      sequence(sequence), maxPositions(maxPositions), vocabulary(vocabulary),
      basePrefix(basePrefix) {
  createBlock(&model.getRegion());
  tokens = input(kTokensInput, {shape.batch, sequence}, vocabulary);
  if (shape.hasMask)
    mask = input(kMaskInput, {shape.batch, sequence}, /*limit=*/2);
  if (shape.hasLabels)
    labels =
        input(kLabelsInput, {shape.batch, sequence}, vocabulary, kIgnoredLabel);
  if (shape.hasPositions)
    positions = input(kPositionsInput, {shape.batch, sequence},
                      std::max(sequence, maxPositions));
  // As in transformers, positions tell documents apart unless there is a mask.
  // A document's id is the place where it starts.
  if (positions && !mask)
    documents = map("bs,s->bs", {positions, iota(sequence)},
                    [](ScalarBuilder &s) { return s[1] - s[0]; });
}

void LanguageModelBuilder::enter(const Twine &path) {
  setLoc(NameLoc::get(getStringAttr(path)));
}

Value LanguageModelBuilder::input(StringRef name, ArrayRef<int64_t> shape,
                                  int64_t limit,
                                  std::optional<int64_t> ignored) {
  enter(name);
  return InputOp::create(*this, RankedTensorType::get(shape, getI32Type()),
                         name, getI64IntegerAttr(limit),
                         ignored ? getI64IntegerAttr(*ignored) : nullptr,
                         /*layout=*/nullptr);
}

Value LanguageModelBuilder::parameter(const Twine &name,
                                      ArrayRef<ArrayRef<int64_t>> factors,
                                      double mean, double deviation,
                                      StringRef alias) {
  SmallVector<int64_t> shape, stored;
  for (ArrayRef<int64_t> group : factors) {
    llvm::append_range(shape, group);
    stored.push_back(llvm::product_of(group));
  }
  StringAttr fullName = getStringAttr(name);
  SmallVector<StringRef> aliases;
  if (StringRef bare = fullName; bare.consume_front(basePrefix))
    aliases.push_back(bare);
  if (!alias.empty())
    aliases.push_back(alias);
  return ParameterOp::create(
      *this, RankedTensorType::get(shape, element), fullName,
      getF32FloatAttr(static_cast<float>(mean)),
      getF32FloatAttr(static_cast<float>(deviation)),
      stored == shape ? nullptr : getDenseI64ArrayAttr(stored),
      aliases.empty() ? nullptr : getStrArrayAttr(aliases), /*layout=*/nullptr);
}

Value LanguageModelBuilder::embedTokens(const Twine &path, int64_t width,
                                        double deviation, bool tied,
                                        std::optional<int64_t> padding) {
  enter(path);
  Value table = parameter(path + ".weight", {{vocabulary}, {width}}, /*mean=*/0,
                          deviation, tied ? StringRef(kHeadWeight) : "");
  if (tied)
    tiedTable = table;
  return gather(table, tokens, /*dim=*/0, padding);
}

Value LanguageModelBuilder::addPositions(const Twine &path, Value hidden,
                                         double deviation) {
  enter(path);
  int64_t width = getTensorType(hidden).getShape().back();
  Value table = parameter(path + ".weight", {{maxPositions}, {width}},
                          /*mean=*/0, deviation);
  return map(positions ? "bsd,bsd->bsd" : "bsd,sd->bsd",
             {hidden, gather(table, getPositions())},
             [](ScalarBuilder &s) { return s[0] + s[1]; });
}

Value LanguageModelBuilder::normalize(const Twine &path, NormKind kind,
                                      Value input, double epsilon) {
  enter(path);
  ArrayRef<int64_t> width = getTensorType(input).getShape().take_back();
  Value scale = parameter(path + ".weight", width, /*mean=*/1, /*deviation=*/0);
  Value bias;
  if (kind == NormKind::Layer)
    bias = parameter(path + ".bias", width, /*mean=*/0, /*deviation=*/0);
  return NormOp::create(*this, input.getType(), kind, input, scale, bias,
                        APFloat(static_cast<float>(epsilon)));
}

Value LanguageModelBuilder::addWeight(const Twine &path,
                                      ArrayRef<ArrayRef<int64_t>> factors,
                                      double deviation) {
  enter(path);
  return parameter(path + ".weight", factors, /*mean=*/0, deviation);
}

Value LanguageModelBuilder::project(const Twine &path, Value input,
                                    const Projection &projection) {
  Value weight = addWeight(path, projection.factors, projection.deviation);
  Value product = contract(projection.indices, input, weight);
  if (!projection.hasBias)
    return product;

  constexpr size_t kTokenDims = 2;
  ArrayRef<int64_t> features =
      getTensorType(product).getShape().drop_front(kTokenDims);
  Value bias = parameter(path + ".bias", features, /*mean=*/0, /*deviation=*/0);
  StringRef term = Indices(projection.indices).result;
  return map(Indices::join({term, term.drop_front(kTokenDims)}, term),
             {product, bias}, [](ScalarBuilder &s) { return s[0] + s[1]; });
}

Value LanguageModelBuilder::attend(Value query, Value key, Value value,
                                   double scale, double dropoutRate,
                                   int64_t window) {
  ArrayRef<int64_t> rows = getTensorType(query).getShape().drop_back();
  Value rowKeys;
  if (dropoutRate > 0)
    rowKeys =
        name("attention.dropout_keys", value,
             RandomKeysOp::create(
                 *this, RankedTensorType::get(rows, getI32Type()), nextSite++));
  return AttentionOp::create(
             *this, query.getType(), RankedTensorType::get(rows, getF32Type()),
             query, key, value, mask, documents, /*bias=*/nullptr, rowKeys,
             APFloat(static_cast<float>(scale)),
             /*causal=*/true, APFloat(static_cast<float>(dropoutRate)),
             window < sequence ? window : 0, /*bias_indices=*/nullptr,
             /*ring=*/nullptr)
      .getOutput();
}

Value LanguageModelBuilder::dropout(Value input, double rate) {
  if (rate == 0)
    return input;
  return DropoutOp::create(*this, input.getType(), input,
                           APFloat(static_cast<float>(rate)), nextSite++);
}

Value LanguageModelBuilder::jitter(Value input, double amount) {
  if (amount == 0)
    return input;
  Value keys = RandomKeysOp::create(
      *this, getTensorType(input).clone(getI32Type()), nextSite++);
  Value noisy = map({input, keys}, [&](ScalarBuilder &s) {
    return s[0] * (s[1].toFloat() * (amount * 0x1p-31) + 1);
  });
  return ModeOp::create(*this, noisy, input);
}

Value LanguageModelBuilder::name(StringRef name, Value source, Value value) {
  nameActivation(value, name, source);
  return value;
}

/// The label of each position's successor.
Value LanguageModelBuilder::getTargets() {
  Value unshifted = labels ? labels : tokens;
  if (mask && !labels)
    unshifted = map({tokens, mask}, [](ScalarBuilder &s) {
      Scalar isHidden = s[1].equals(s.i32(0));
      return isHidden.select(s.i32(kIgnoredLabel), s[0]);
    });
  return pad(slice(unshifted, /*dim=*/1, /*start=*/1, sequence - 1), /*dim=*/1,
             /*start=*/0, sequence, kIgnoredLabel);
}

void LanguageModelBuilder::predictNextTokens(Value hidden, double deviation) {
  enter("lm_head");
  int64_t width = getTensorType(hidden).getShape().back();
  Value table = tiedTable ? tiedTable
                          : parameter(kHeadWeight, {{vocabulary}, {width}},
                                      /*mean=*/0, deviation);
  Value logits =
      name("head.logits", hidden, contract("bsd,vd->bsv", hidden, table));

  enter("loss");
  Value targets = getTargets();
  Value terms = CrossEntropyOp::create(
      *this, getTensorType(targets).clone(getF32Type()), logits, targets);
  name("head.loss", logits, terms);
  Value weights = map(
      targets, [](ScalarBuilder &s) { return (s.i32(0) <= s[0]).toFloat(); });
  LossOp::create(*this, terms, weights);
}

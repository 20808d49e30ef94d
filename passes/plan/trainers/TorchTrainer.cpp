//===- TorchTrainer.cpp - What the trainers on PyTorch share --------------===//

#include "passes/plan/trainers/TorchTrainer.h"

#include "dialects/oslo/Segment.h"
#include "passes/memory/Policies.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <charconv>
#include <numeric>

using namespace mlir;
using namespace oslo;
using llvm::formatv;

//===----------------------------------------------------------------------===//
// The model
//===----------------------------------------------------------------------===//

/// "model.layers.7" for "model.layers.7.mlp.up"; empty without a number.
static StringRef findListItem(StringRef name) {
  for (StringRef part : llvm::split(name, '.'))
    if (!part.empty() && llvm::all_of(part, llvm::isDigit))
      return name.take_front(part.end() - name.begin());
  return "";
}

// A trainer's layers are the items of a module list, whatever repeats.
void TorchTrainer::readCalls(ModelOp step) {
  std::vector<double> elements;
  StringRef lastItem;
  for (CallOp call : step.getOps<CallOp>()) {
    StringRef item;
    elements.push_back(0);
    for (Value operand : call.getInputs()) {
      if (auto parameter = operand.getDefiningOp<ParameterOp>()) {
        if (item.empty() && parameter.getRole() != ParameterRole::Buffer)
          item = findListItem(parameter.getName());
        if (parameter.isTrained())
          elements.back() += double(parameter.getType().getNumElements());
      }
    }
    if (!item.empty() && std::exchange(lastItem, item) != item)
      layers.push_back({calls, calls});
    ++calls;
    if (!item.empty())
      layers.back().end = calls;

    func::FuncOp graph = getFunction(getSegment(call), Phase::Graph);
    roles.push_back(item.empty()                           ? Role::Other
                    : !graph.getOps<AttentionOp>().empty() ? Role::Attention
                    : !graph.getOps<RouteOp>().empty()     ? Role::Experts
                                                           : Role::Mlp);
  }
  roles.back() = Role::Head;
  layerRatios.assign(calls, 1);
  for (Span layer : layers)
    for (size_t call = layer.begin; call < layer.end; ++call)
      layerRatios[call] = llvm::sum_of(ArrayRef(elements).slice(
                              layer.begin, layer.end - layer.begin)) /
                          std::max(elements[call], 1.0);
}

TorchTrainer::TorchTrainer(ModelOp step) : batch(step.getBatchSize()) {
  wastedShare = 0.1;
  readCalls(step);
  for (ParameterOp parameter : step.getOps<ParameterOp>()) {
    hasFrozen |= parameter.getRole() == ParameterRole::Frozen;
    if (!type || type.isF32())
      type = parameter.getType().getElementType();
    width = type.getIntOrFloatBitWidth() / CHAR_BIT;
  }
  llvm::Expected<Decoder> read = Decoder::read(step);
  if (!read) {
    whyNoDecoder = llvm::toString(read.takeError());
  } else if (calls != 2 * layers.size() + 2 ||
             layers.size() != read->isSparse.size()) {
    whyNoDecoder = "builds an embedding, layers of attention and an MLP, and a "
                   "head, but this model's segments are others";
  } else {
    decoder = std::move(*read);
    splits = decoder->splits;
  }
}

llvm::Error TorchTrainer::checkDecoder() const {
  if (!decoder)
    return refuse(whyNoDecoder + "; use --for deepspeed, or drop --for");
  if (hasFrozen)
    return refuse("trains all parameters; drop --lora and --freeze, or use "
                  "--for deepspeed");
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// Rules
//===----------------------------------------------------------------------===//

int64_t TorchTrainer::countTokens(const Layout &layout) const {
  return layout.mesh.getMicrobatch() * decoder->sequence / layout.mesh.getCp();
}

void TorchTrainer::addBatchRule() {
  std::string why = formatv(
      "pads no batch, so dp * microbatch must divide the batch of {0}; change "
      "--batch, the pins or --cluster",
      batch);
  axisRules.push_back({[this](const Layout &layout) {
                         return batch % layout.mesh.getSize(kDataAxes) == 0;
                       },
                       why});
  stepRules.push_back({[this](const Layout &layout) {
                         MeshAttr mesh = layout.mesh;
                         return batch ==
                                mesh.getSize(kBatchAxes) * mesh.getMicrobatch();
                       },
                       why});
}

void TorchTrainer::addDecoderRules() {
  const Decoder &model = *decoder;
  auto onAxes = [&](auto holds, std::string why) {
    axisRules.push_back({holds, std::move(why)});
  };
  onAxes(
      [](const Layout &layout) { return !layout.mesh.getActive(kSpatialAxes); },
      "has no spatial axes; drop d, h and w");
  onAxes(
      [](const Layout &layout) {
        return layout.tensorMode == TensorMode::OneD;
      },
      "has tp_mode=1d alone; drop tp_mode and tp_depth");
  int64_t inner =
      std::gcd(model.inner, std::gcd(model.expertInner, model.sharedInner));
  onAxes(
      [&, inner](const Layout &layout) {
        return std::gcd(model.keyHeads, inner) % layout.mesh.getTp() == 0;
      },
      formatv("splits whole heads evenly, so tp must divide the {0} key heads "
              "and the MLP's width of {1}; change tp or --cluster",
              model.keyHeads, inner));
  onAxes(
      [&](const Layout &layout) {
        MeshAttr mesh = layout.mesh;
        return layout.contextMode != ContextMode::Heads ||
               model.keyHeads % (mesh.getTp() * mesh.getCp()) == 0;
      },
      formatv("trades the sequence for whole heads, so under cp_mode=heads, "
              "tp * cp must divide the {0} key heads; lower tp or cp",
              model.keyHeads));
  onAxes(
      [&](const Layout &layout) {
        int64_t cp = layout.mesh.getCp();
        int64_t tp = layout.sequenceParallel ? layout.mesh.getTp() : 1;
        return model.sequence % (cp * std::lcm(tp, cp > 1 ? 2 : 1)) == 0;
      },
      formatv("pads no sequence, so 2 * cp, and under sp also tp * cp, must "
              "divide its {0} tokens; change --seq or the pins",
              model.sequence));
  onAxes(
      [&](const Layout &layout) {
        int64_t ep = layout.mesh.getSize(Axis::Expert);
        return ep == 1 || model.experts % ep == 0;
      },
      formatv("needs ep to divide the {0} experts; change ep", model.experts));
  onAxes(
      [](const Layout &layout) {
        return layout.mesh.getSize(Axis::Expert) == 1 ||
               layout.mesh.getCp() == 1;
      },
      "lays ep over the ranks of cp, where Oslo keeps it within dp; pin cp=1 "
      "or ep=1");
  addBatchRule();

  stepRules.push_back(
      {[](const Layout &layout) {
         return layout.mesh.getPp() > 1 ||
                (layout.chunks == 1 && layout.schedule == Schedule::OneFOneB);
       },
       "has no schedule for one stage; raise pp, or drop schedule and chunks"});
  stepRules.push_back(
      {[](const Layout &layout) {
         return layout.schedule != Schedule::Interleaved ||
                layout.mesh.getMb() % layout.mesh.getPp() == 0;
       },
       "interleaves whole rounds, so pp must divide the number of "
       "micro-batches; change --batch or microbatch, or pin schedule=1f1b"});
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// The elements that attention keeps for a token, over all of `tp`.
double TorchTrainer::countAttention(const Layout &layout,
                                    const CallFacts &facts) const {
  auto queries = double(decoder->heads * decoder->depth);
  auto keys = double(decoder->keyHeads * decoder->depth);
  // Under `cp`, the result is kept in two arrangements.
  double results = layout.mesh.getCp() > 1 ? 2 : 1;
  double elements =
      (saved.queries + results) * queries + saved.keysAndValues * keys +
      decoder->normalizesHeads * saved.headNorms * (queries + keys);
  if (!facts.hasUnfusedAttention || facts.placement.remat == Remat::Selective)
    return elements;
  // The probabilities; and with dropout, its mask and its result.
  return elements + (decoder->attentionDropout > 0 ? 2.5 : 1) *
                        double(decoder->heads * decoder->sequence);
}

double TorchTrainer::countLogits(const Layout &layout) const {
  return double(countTokens(layout)) * double(decoder->vocabulary) /
         double(layout.mesh.getTp() * lossPieces);
}

/// For a model that is no `Decoder`: how many times Oslo's bytes eager PyTorch
/// is taken to need, in a layer and in a loss. transformers' decoders need less
/// than the first, and f32 logits with their gradients come to the second.
constexpr int64_t kEagerLayers = 3, kEagerLoss = 7;

int64_t TorchTrainer::getKeptBytes(const Layout &layout,
                                   const CallFacts &facts) const {
  if (!decoder)
    return kEagerLayers * facts.keptBytes;
  // Under `ep`, a rank's experts get more than an even share of the tokens.
  constexpr double kImbalance = 1.5;
  const Decoder &model = *decoder;
  auto tp = double(layout.mesh.getTp());
  double masks = model.hiddenDropout > 0 ? 1 / double(width) : 0;
  double elements = double(model.width) *
                    (saved.whole + (saved.split + masks) /
                                       (layout.sequenceParallel ? tp : 1));
  double inside = (model.isGpt2() ? saved.plain : saved.gated) / tp;
  double bytes = 0;
  switch (roles[facts.call]) {
  case Role::Other:
    elements = double(model.width) * masks;
    break;
  case Role::Attention:
    elements += countAttention(layout, facts) / tp;
    break;
  case Role::Mlp:
    elements += inside * double(model.inner);
    break;
  case Role::Experts:
    // An expert keeps its input and its result too.
    elements +=
        inside * double(model.sharedInner) +
        (layout.mesh.getSize(Axis::Expert) > 1 ? kImbalance : 1) *
            double(model.chosen) *
            (inside * double(model.expertInner) + 2 * double(model.width));
    break;
  case Role::Head:
    bytes = saved.logitBytes * countLogits(layout);
  }
  return int64_t(bytes + elements * double(width * countTokens(layout)));
}

int64_t TorchTrainer::getExtraTransientBytes(const Layout &layout,
                                             const CallFacts &facts) const {
  auto bytes = int64_t(double(getWorkingBytes(layout) * facts.usedElements) *
                       layerRatios[facts.call]);
  if (roles[facts.call] != Role::Head)
    return bytes;
  return bytes + (decoder
                      ? int64_t(saved.transientLogitBytes * countLogits(layout))
                      : (kEagerLoss - kEagerLayers) * facts.keptBytes);
}

// PyTorch loads more kernels than Oslo, has a workspace for each stream, and
// makes further communicators.
int64_t TorchTrainer::getFixedBytes(const Layout &) const {
  return int64_t{2} << 30;
}

//===----------------------------------------------------------------------===//
// Settings
//===----------------------------------------------------------------------===//

std::string TorchTrainer::spellTorchrun(const Cluster &cluster) {
  int64_t nodes =
      llvm::divideCeilSigned(cluster.devices, cluster.devicesPerNode);
  if (nodes == 1)
    return formatv("torchrun --standalone --nproc-per-node {0}",
                   cluster.devices);
  return formatv("torchrun --nnodes {0} --nproc-per-node {1} \\\n"
                 "  --node-rank \"$NODE_RANK\" --master-addr \"$MASTER_ADDR\"",
                 nodes, cluster.devicesPerNode);
}

std::string TorchTrainer::spellNumber(double number) {
  std::array<char, 32> text;
  bool isWhole = number == std::floor(number) && number < 1e15;
  return isWhole ? std::to_string(int64_t(number))
                 : std::string(text.begin(),
                               std::to_chars(text.begin(), text.end(), number,
                                             std::chars_format::general)
                                   .ptr);
}

llvm::Error oslo::addTrainer(Request &request, ModelOp step) {
  StringRef name = request.pins.trainer;
  if (name.empty())
    return llvm::Error::success();
  std::unique_ptr<TorchTrainer> trainer =
      name == "megatron"     ? describeMegatron(step)
      : name == "torchtitan" ? describeTorchtitan(step)
                             : describeDeepSpeed(step);
  if (llvm::Error error = trainer->check(request))
    return error;
  if (llvm::Error error = trainer->checkModel())
    return error;
  if (!Policies::readFrom(step).empty())
    return trainer->refuse(
        "has no setting for single activations; drop --keep, --swap and "
        "--recompute, or pin remat");
  request.trainer = std::move(trainer);
  return llvm::Error::success();
}

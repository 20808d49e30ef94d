//===- Instructions.cpp - Kernels and routines, op for op -----------------===//

#include "passes/emit/Instructions.h"

#include "dialects/oslo/Windows.h"
#include "passes/codegen/attention/CudaAttention.h"
#include "passes/emit/Bindings.h"
#include "passes/emit/Conversions.h"
#include "passes/emit/Events.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace oslo::emit {
namespace {

class Translator {
public:
  Translator(exec::ProgramOp op, const CodegenOptions &options,
             program::Program &program)
      : source(op), options(options), events(op), program(program) {}

  /// Adds those of its kernels to `distinct` that equal none there.
  void numberKernels(SmallVector<exec::KernelOp> &distinct);
  LogicalResult run();

private:
  LogicalResult addBody(Block &body, program::Routine &routine);
  LogicalResult addOp(Operation *op, program::Routine &routine);
  LogicalResult addAttention(exec::AttentionOp op, program::Routine &routine);
  /// Returns the indices of the kernels to launch.
  llvm::Expected<std::vector<uint32_t>>
  compileAttention(const program::AttentionShape &shape);

  program::Launch translate(exec::LaunchOp op);
  program::Matmul translate(exec::MatmulOp op);
  program::Convolution translate(exec::ConvolutionOp op);
  program::Collective translate(exec::CollectiveOp op);
  program::Transfer translate(exec::TransferOp op);
  program::Copy translate(exec::CopyOp op);
  program::Await translate(exec::AwaitOp op);
  program::Fill translate(exec::ZeroOp op);
  program::Fill translate(exec::PoisonOp op);
  program::Call translate(exec::CallOp op);
  program::Delivery translate(exec::OutputOp op);

  exec::ProgramOp source;
  const CodegenOptions &options;
  EventNumbers events;
  program::Program &program;
  /// Of each kernel and routine, in its own list.
  DenseMap<StringAttr, uint32_t> indices;
};

} // namespace

static uint64_t getBytes(Value buffer) { return exec::getBufferBytes(buffer); }

program::Launch Translator::translate(exec::LaunchOp op) {
  return {indices.at(op.getKernelAttr().getAttr()), getRefs(op.getOperands())};
}

program::Matmul Translator::translate(exec::MatmulOp op) {
  auto find = [](Value buffer) {
    return buffer ? std::optional(getRef(buffer)) : std::nullopt;
  };
  std::optional<program::Epilogue> epilogue;
  if (FlatSymbolRefAttr kernel = op.getFallbackAttr()) {
    epilogue = {find(op.getBias()),
                find(op.getAddend()),
                {indices.at(kernel.getAttr()),
                 getRefs(op.getOperands().drop_front(2))}};
    epilogue->fallback.buffers.push_back(getRef(op.getC()));
  }
  ArrayRef<int64_t> shape = op.getShape();
  return {.shape = {.batch = shape[0],
                    .m = shape[1],
                    .n = shape[2],
                    .k = shape[3],
                    .transposeA = op.getTransposeA(),
                    .transposeB = op.getTransposeB(),
                    .accumulate = op.getAccumulate(),
                    .operandType = getDType(op.getOperandType()),
                    .resultType = getDType(op.getResultType())},
          .a = getRef(op.getA()),
          .b = getRef(op.getB()),
          .c = getRef(op.getC()),
          .epilogue = std::move(epilogue),
          .groups = find(op.getGroups())};
}

program::Convolution Translator::translate(exec::ConvolutionOp op) {
  ArrayRef<int64_t> image = op.getImage(), filter = op.getFilter();
  int64_t groups = countGroups({image, filter, op.getFeatures()});
  Value scratch = op.getScratch();
  program::ConvolutionShape shape{.kind = convert(op.getKind()),
                                  .batch = image[0],
                                  .groups = groups,
                                  .inputs = filter[1],
                                  .outputs = filter[0] / groups,
                                  .accumulate = op.getAccumulate(),
                                  .operandType = getDType(op.getOperandType()),
                                  .resultType = getDType(op.getResultType()),
                                  .scratchBytes =
                                      scratch ? getBytes(scratch) : 0,
                                  .channelsLast = op.getChannelsLast()};
  Windows windows = getWindows(op, filter.drop_front(2));
  for (auto [dim, window, positions, count] : llvm::zip_equal(
           MutableArrayRef(shape.dims).take_back(windows.size()), windows,
           image.drop_front(2), op.getFeatures().drop_front(2)))
    dim = {positions,     window.taps,    count,
           window.stride, window.padding, window.dilation};
  return {shape, getRef(op.getLhs()), getRef(op.getRhs()),
          getRef(op.getDestination()),
          scratch ? getRef(scratch) : program::Ref()};
}

program::Collective Translator::translate(exec::CollectiveOp op) {
  std::optional<program::Marks> marks;
  if (OperandRange both = op.getMarks(); !both.empty())
    marks = {exec::getBufferBytes(both[0]) / int64_t(sizeof(int32_t)),
             getRef(both[0]), getRef(both[1])};
  program::Group group{op.getAxes().getValue(),
                       op.getStages().value_or(ArrayRef<int64_t>())};
  auto index = llvm::find(program.groups, group) - program.groups.begin();
  if (index == std::ssize(program.groups))
    program.groups.push_back(std::move(group));
  return {.kind = convert(op.getKind()),
          .reduction = convert(op.getReduction()),
          .group = static_cast<uint32_t>(index),
          .type = getDType(op.getType()),
          .blocks = op.getBlocks(),
          .count = op.getCount(),
          .source = getRef(op.getSource()),
          .destination = getRef(op.getDestination()),
          .event = events.lookup(op.getEvent()),
          .sources = op.getSources().value_or(ArrayRef<int64_t>()),
          .marks = marks};
}

program::Transfer Translator::translate(exec::TransferOp op) {
  auto getMessages = [](ValueRange buffers, ArrayRef<int64_t> stages) {
    std::vector<program::Message> messages;
    for (auto [buffer, stage] : llvm::zip_equal(buffers, stages))
      messages.push_back({stage, getRef(buffer), getBytes(buffer)});
    return messages;
  };
  return {getMessages(op.getSends(), op.getSendStages()),
          getMessages(op.getReceives(), op.getReceiveStages()),
          events.lookup(op.getEvent())};
}

program::Copy Translator::translate(exec::CopyOp op) {
  return {.source = getRef(op.getSource()),
          .destination = getRef(op.getDestination()),
          .bytes = getBytes(op.getSource()),
          .toHost = exec::isOnHost(op.getDestination()),
          .event = events.at(op.getEvent())};
}

program::Await Translator::translate(exec::AwaitOp op) {
  return {events.at(op.getEvent())};
}

program::Fill Translator::translate(exec::PoisonOp op) {
  return {getRef(op.getBuffer()), getBytes(op.getBuffer()), UINT8_MAX};
}

program::Fill Translator::translate(exec::ZeroOp op) {
  return {getRef(op.getBuffer()), getBytes(op.getBuffer())};
}

program::Call Translator::translate(exec::CallOp op) {
  return {.routine = indices.at(op.getCalleeAttr().getAttr()),
          .arguments = getRefs(op.getBuffers()),
          .frameOffset = static_cast<uint64_t>(*op.getFrame()),
          .microbatch = op.getMicrobatch(),
          .siteBase = op.getSite()};
}

program::Delivery Translator::translate(exec::OutputOp op) {
  std::array<int64_t, 3> whole{0, 0,
                               op.getLayout()
                                   .getLocalType(op.getType(), source.getMesh())
                                   .getDimSize(0)};
  ArrayRef<int64_t> piece = op.getPiece().value_or(whole);
  return {uint32_t(op.getIndex()), getRef(op.getBuffer()), uint32_t(piece[0]),
          piece[1], piece[2]};
}

static program::AttentionShape getAttentionShape(exec::AttentionOp op) {
  ArrayRef<int64_t> shape = op.getShape();
  program::AttentionShape result{.batch = shape[0],
                                 .queries = shape[1],
                                 .keys = shape[2],
                                 .heads = shape[3],
                                 .group = shape[4],
                                 .depth = shape[5],
                                 .scale = op.getScale().convertToFloat(),
                                 .dropout = op.getDropout().convertToFloat(),
                                 .causal = op.getCausal(),
                                 .masked = op.getMasked(),
                                 .backward = op.getBackward(),
                                 .type = getDType(op.getType()),
                                 .window = op.getWindow(),
                                 .packed = op.getPacked(),
                                 .biasGrad = op.getBiasGrad()};
  if (RingAttr ring = op.getRingAttr()) {
    result.ringRanks = ring.getRanks();
    result.stripedShard = ring.getStriped();
  }
  if (op.getBias()) {
    auto bias = cast<ShapedType>(*op.getBias());
    llvm::copy(bias.getShape(), result.biasShape.begin());
    result.biasType = getDType(bias.getElementType());
  }
  return result;
}

llvm::Expected<std::vector<uint32_t>>
Translator::compileAttention(const program::AttentionShape &shape) {
  auto &attentionKernels = program.selfTest.attentionKernels;
  if (auto known = attentionKernels.find(shape);
      known != attentionKernels.end())
    return known->second;
  auto kernels = addCudaAttention(
      shape, "attention" + std::to_string(attentionKernels.size()),
      options.cudaArchitectures, program.code);
  if (kernels)
    attentionKernels[shape] = *kernels;
  return kernels;
}

LogicalResult Translator::addAttention(exec::AttentionOp op,
                                       program::Routine &routine) {
  program::Attention attention{getAttentionShape(op),
                               getRefs(op.getOperands())};
  if (RingAttr ring = op.getRingAttr())
    attention.hop = {ring.getAxes().getValue(), uint32_t(ring.getDistance())};
  if (options.target == Target::Cpu) {
    routine.body.emplace_back(std::move(attention));
    return success();
  }
  llvm::Expected<std::vector<uint32_t>> kernels =
      compileAttention(attention.shape);
  if (!kernels)
    return emitError(op.getLoc(), llvm::toString(kernels.takeError()));
  for (uint32_t kernel : *kernels)
    routine.body.emplace_back(
        program::Launch{kernel, attention.buffers, attention.hop});
  return success();
}

LogicalResult Translator::addOp(Operation *op, program::Routine &routine) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<exec::LaunchOp, exec::MatmulOp, exec::ConvolutionOp,
            exec::CollectiveOp, exec::TransferOp, exec::CopyOp, exec::AwaitOp,
            exec::ZeroOp, exec::PoisonOp, exec::CallOp, exec::OutputOp>(
          [&](auto work) {
            routine.body.emplace_back(translate(work));
            return success();
          })
      .Case([&](exec::AttentionOp work) { return addAttention(work, routine); })
      .Case<exec::AllocOp, exec::ViewOp, exec::ParameterOp, exec::TableOp,
            exec::InputOp, exec::MetricsOp, exec::MeanOp>(
          [](auto) { return success(); })
      .Default([](Operation *other) -> LogicalResult {
        return other->emitOpError() << "has no form in the runtime";
      });
}

LogicalResult Translator::addBody(Block &body, program::Routine &routine) {
  return success(llvm::all_of(
      body, [&](Operation &op) { return succeeded(addOp(&op, routine)); }));
}

static program::Signature getSignature(exec::KernelOp kernel) {
  Block &body = *kernel.getBody();
  program::Signature signature{{}, body.getNumArguments()};
  for (Value buffer :
       llvm::concat<Value>(ValueRange(body.getArguments()),
                           ValueRange(body.back().getOperands()))) {
    RankedTensorType type = getTensorType(buffer);
    signature.buffers.push_back(
        {getDType(type.getElementType()), type.getNumElements()});
  }
  body.walk([&](Operation *op) {
    // The last bit of a large angle is far from the last bit of its sine.
    if (isa<math::SinOp, math::CosOp>(op))
      signature.precision = program::DType::BF16;
    for (Type type : op->getResultTypes())
      if (Type element = getElementTypeOrSelf(type);
          element.isBF16() || element.isF16())
        signature.precision = getDType(element);
  });
  return signature;
}

void Translator::numberKernels(SmallVector<exec::KernelOp> &distinct) {
  // Those of one program differ already.
  size_t earlier = distinct.size();
  for (auto kernel : source.getOps<exec::KernelOp>()) {
    auto isEqual = [&](exec::KernelOp other) {
      return other.getInPlace() == kernel.getInPlace() &&
             OperationEquivalence::isRegionEquivalentTo(
                 &other.getRegion(), &kernel.getRegion(),
                 OperationEquivalence::IgnoreLocations);
    };
    size_t index =
        llvm::find_if(ArrayRef(distinct).take_front(earlier), isEqual) -
        distinct.begin();
    if (index == earlier) {
      index = distinct.size();
      distinct.push_back(kernel);
    }
    indices[kernel.getSymNameAttr()] = index;
  }
}

static LogicalResult addKernels(ArrayRef<exec::KernelOp> kernels,
                                const CodegenOptions &options,
                                program::Program &program) {
  FailureOr<program::Code> code = compileKernels(kernels, options);
  if (failed(code))
    return failure();
  program.code = std::move(*code);
  for (exec::KernelOp kernel : kernels)
    program.selfTest.signatures.push_back(getSignature(kernel));
  if (options.target == Target::Cpu)
    return success();
  FailureOr<program::Code> reference =
      compileKernels(kernels, {.target = Target::Cpu, .portable = true});
  if (failed(reference))
    return failure();
  program.selfTest.cpuCode = std::move(*reference);
  return success();
}

LogicalResult Translator::run() {
  program.numEvents = std::max(program.numEvents, events.getCount());
  for (auto routine : source.getOps<exec::RoutineOp>()) {
    indices[routine.getSymNameAttr()] = program.routines.size();
    program.routines.push_back({routine.getSymName().str(), {}});
    if (failed(addBody(*routine.getBody(), program.routines.back())))
      return failure();
  }
  EntryPoint entry = source.getEntry();
  for (auto [stage, whole] :
       llvm::zip(source.getOps<exec::StageOp>(), program.stages)) {
    program::Routine &body =
        entry == EntryPoint::Train ? whole.step : getForward(whole, entry).body;
    body.name = "stage" + std::to_string(stage.getIndex());
    if (failed(addBody(*stage.getBody(), body)))
      return failure();
  }
  return success();
}

LogicalResult addInstructions(ArrayRef<exec::ProgramOp> ops,
                              const CodegenOptions &options,
                              program::Program &program) {
  std::vector<Translator> translators;
  SmallVector<exec::KernelOp> kernels;
  for (exec::ProgramOp op : ops)
    translators.emplace_back(op, options, program).numberKernels(kernels);
  return success(succeeded(addKernels(kernels, options, program)) &&
                 llvm::all_of(translators, [](Translator &translator) {
                   return succeeded(translator.run());
                 }));
}

} // namespace oslo::emit

//===- Lowering.cpp - From functions on tensors to routines ---------------===//

#include "passes/schedule/Lowering.h"

#include "dialects/oslo/Experts.h"
#include "dialects/oslo/ForwardOnly.h"
#include "dialects/oslo/Names.h"
#include "dialects/oslo/Windows.h"
#include "passes/check/Claims.h"
#include "passes/codegen/fuse/Convolutions.h"
#include "passes/codegen/fuse/Epilogues.h"
#include "passes/codegen/fuse/Fuse.h"
#include "passes/codegen/fuse/InPlace.h"
#include "passes/memory/TensorLabel.h"
#include "passes/schedule/Awaits.h"
#include "passes/schedule/ExpectedRuns.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace oslo;

namespace {
class FunctionLowering {
public:
  FunctionLowering(ProgramBuilder &program, exec::RoutineOp routine)
      : program(program), routine{routine, {}}, b(routine) {}

  FailureOr<Routine> run(func::FuncOp function);

private:
  Value addArgument(const Port &port);
  Value getBuffer(Value tensor);
  SmallVector<Value> getBuffers(ValueRange tensors) {
    return llvm::map_to_vector(tensors,
                               [&](Value tensor) { return getBuffer(tensor); });
  }

  void overwriteOperands(Value tensor);
  void deliver(const Port &output, Value tensor, ArrayRef<int64_t> piece = {});

  void lower(FusionOp op);
  void lower(FusionOp op, const Epilogue &epilogue);
  void lower(ContractOp op);
  exec::MatmulOp multiply(ContractOp op, Value lhs, Value rhs, Value result);
  void lower(GroupedContractOp op);
  void lower(ConvolutionOp op);
  void lower(CollectiveOp op);
  LogicalResult lower(LoopOp op);
  LogicalResult lower(Block &body);
  template <typename Op> void lowerAttention(Op op, ValueRange moreInputs);

  ProgramBuilder &program;
  Routine routine;
  ExecBuilder b;
  DenseMap<Value, Value> buffers;
  /// Null for a segment that is in no module.
  ArrayAttr outputRecords;
  /// The outputs that loops give piece by piece, with their `kPiecesAttr`.
  DenseMap<Value, std::pair<Port, ArrayRef<int64_t>>> streams;
};
} // namespace

/// The first of the tensors that share `tensor`'s buffer.
static Value getOwner(Value tensor) {
  while (auto result = dyn_cast<OpResult>(tensor)) {
    if (auto reshape = tensor.getDefiningOp<ReshapeOp>())
      tensor = reshape.getInput();
    else if (OpOperand *tied = getTiedOperand(result))
      tensor = tied->get();
    else
      break;
  }
  return tensor;
}

/// For the buffer of `tensor`. `role` stands for a name that it lacks.
static Location getLabelledLoc(Value tensor, StringRef role = "") {
  Location location = tensor.getLoc();
  if (getTensorLabel(location))
    return location;
  Operation *op = tensor.getDefiningOp();
  if (isa_and_nonnull<FusionOp>(op))
    op = op->getRegion(0)
             .front()
             .back()
             .getOperand(cast<OpResult>(tensor).getResultNumber())
             .getDefiningOp();
  StringAttr name = op ? getActivationName(op) : nullptr;
  return addTensorLabel(location, name ? name.getValue() : role,
                        tensor.getType());
}

Value FunctionLowering::addArgument(const Port &port) {
  int64_t bytes = getByteSize(port.value.getType());
  routine.arguments.push_back(
      {port.kind, port.index, bytes, port.layout, port.policy});
  // Only those that read a tensor are sure to know its name.
  StringRef role;
  if (isa<BlockArgument>(port.value))
    role = port.kind == PortKind::Deferred     ? "for weight gradients"
           : port.kind == PortKind::ResultGrad ? "gradient of a call's result"
                                               : "";
  return routine.op.getBody()->addArgument(b.getBufferType(bytes),
                                           getLabelledLoc(port.value, role));
}

Value FunctionLowering::getBuffer(Value tensor) {
  Value &buffer = buffers[getOwner(tensor)];
  if (!buffer) {
    buffer = b.alloc(b.getBufferType(getByteSize(tensor.getType())));
    buffer.setLoc(getLabelledLoc(tensor));
  }
  return buffer;
}

void FunctionLowering::lower(FusionOp op) {
  if (std::optional<Epilogue> epilogue = Epilogue::of(op))
    return lower(op, *epilogue);
  SmallVector<Value> inputs = getBuffers(op.getInputs());
  SmallVector<Value> outputs = getBuffers(op.getResults());
  bool inPlace = llvm::any_of(outputs, [&](Value output) {
    return llvm::is_contained(inputs, output);
  });
  exec::KernelOp kernel =
      program.getKernel(op, inPlace, routine.op.getSymName());
  exec::LaunchOp::create(b, kernel.getSymName(), inputs, outputs);
}

exec::MatmulOp FunctionLowering::multiply(ContractOp op, Value lhs, Value rhs,
                                          Value result) {
  GemmShape gemm = getGemmShape(op);
  if (gemm.swapped)
    std::swap(lhs, rhs);
  SmallVector<Value> matrices = getBuffers({lhs, rhs, result});
  return exec::MatmulOp::create(
      b, matrices[0], matrices[1], matrices[2],
      {gemm.batch, gemm.m, gemm.n, gemm.k}, gemm.transposeA, gemm.transposeB,
      /*accumulate=*/bool(op.getInto()), getElementTypeOrSelf(op.getLhs()),
      op.getType().getElementType(), /*bias=*/nullptr, /*addend=*/nullptr,
      /*fallback=*/nullptr, /*groups=*/nullptr);
}

void FunctionLowering::lower(ContractOp op) {
  multiply(op, op.getLhs(), op.getRhs(), op);
}

void FunctionLowering::lower(FusionOp op, const Epilogue &epilogue) {
  auto getOperand = [&](Value argument) {
    return op.getOperand(cast<BlockArgument>(argument).getArgNumber());
  };
  ContractOp product = epilogue.product;
  exec::MatmulOp matmul =
      multiply(product, getOperand(product.getLhs()),
               getOperand(product.getRhs()), op.getResult(0));
  if (epilogue.bias)
    matmul.getBiasMutable().assign(getBuffer(getOperand(epilogue.bias)));
  if (epilogue.addend)
    matmul.getAddendMutable().assign(getBuffer(getOperand(epilogue.addend)));
  exec::KernelOp fallback = program.getKernel(
      *epilogue.buildFallback(), /*inPlace=*/true, routine.op.getSymName());
  matmul.setFallback(fallback.getSymName());
}

void FunctionLowering::lower(GroupedContractOp op) {
  Value lhs = op.getLhs(), rhs = op.getRhs();
  bool sums = sumsRows(op), transposed = getMatrices(op).transposed;
  if (sums && transposed)
    std::swap(lhs, rhs);
  int64_t rows = op.getGroups().getType().getNumElements();
  auto getWidth = [&](Value tensor) {
    return getTensorType(tensor).getNumElements() / rows;
  };
  std::array<int64_t, 4> shape{op.getType().getDimSize(0), getWidth(lhs),
                               getWidth(rhs), rows};
  if (!sums)
    shape = {getTensorType(rhs).getDimSize(0), rows, getWidth(op),
             getWidth(lhs)};
  SmallVector<Value> tensors = getBuffers({lhs, rhs, op, op.getGroups()});
  auto matmul = exec::MatmulOp::create(
      b, tensors[0], tensors[1], tensors[2], shape, /*transpose_a=*/sums,
      /*transpose_b=*/!sums && transposed, /*accumulate=*/bool(op.getInto()),
      getElementTypeOrSelf(lhs), op.getType().getElementType(),
      /*bias=*/nullptr, /*addend=*/nullptr, /*fallback=*/nullptr, tensors[3]);
  // Each sample's rows are sorted by expert.
  int64_t runs = op.getGroups().getType().getDimSize(0) * shape[0];
  auto filled =
      int64_t(std::ceil(double(rows) * op.getFilled().convertToDouble()));
  matmul->setAttr(kExpectedRunsAttr, b.getDenseI64ArrayAttr({runs, filled}));
}

void FunctionLowering::lower(ConvolutionOp op) {
  SmallVector<Value> tensors = getBuffers({op.getLhs(), op.getRhs(), op});
  Value scratch;
  if (int64_t bytes = getScratchBytes(op, routine.op.getParentOp().getTarget()))
    scratch = b.alloc(b.getBufferType(bytes));
  OrderedShapes shapes(op);
  exec::ConvolutionOp::create(
      b, op.getKind(), tensors[0], tensors[1], tensors[2], scratch,
      shapes.image, shapes.filter, shapes.features, op.getStrides(),
      op.getPadding(), op.getDilations(), /*accumulate=*/bool(op.getInto()),
      getElementTypeOrSelf(op.getLhs()), op.getType().getElementType(),
      op.getChannelsLast());
}

void FunctionLowering::lower(CollectiveOp op) {
  RankedTensorType small = op.getKind() == Collective::ReduceScatter
                               ? op.getType()
                               : op.getInput().getType();
  int64_t blocks =
      ShapedType::getNumElements(small.getShape().take_front(op.getDim()));
  Value source = getBuffer(op.getInput());
  Type event;
  if (runsBeside(op, routine.op.getParentOp().getTarget()))
    event = exec::EventType::get(b.getContext());
  auto lowered = exec::CollectiveOp::create(
      b, event, op.getKind(), op.getReduction(), op.getAxes(),
      /*stages=*/nullptr, small.getElementType(), blocks,
      small.getNumElements() / blocks, source, getBuffer(op),
      op.getSourcesAttr(), getBuffers(op.getMarks()), op.getFilled());
  for (StringRef claim : {kHaloAttr, kTripAttr})
    if (op->hasAttr(claim))
      lowered->setAttr(claim, b.getUnitAttr());
  if (op.getKind() == Collective::AllToAll &&
      small.getDimSize(op.getDim()) == 1)
    lowered->setAttr(kThinResultAttr, b.getUnitAttr());
}

/// The type of an attention's bias, with 1 for each dimension that it lacks.
template <typename Op> static TypeAttr getFullBiasType(Op op) {
  if (!op.getBias())
    return nullptr;
  RankedTensorType type = getTensorType(op.getBias());
  SmallVector<int64_t> shape;
  for (char index : StringRef("bhgqk")) {
    size_t dim = op.getBiasIndices()->find(index);
    shape.push_back(dim == StringRef::npos ? 1 : type.getDimSize(dim));
  }
  return TypeAttr::get(type.clone(shape));
}

template <typename Op>
void FunctionLowering::lowerAttention(Op op, ValueRange moreInputs) {
  Value query = op.getQuery();
  auto orQuery = [&](Value optional) { return optional ? optional : query; };
  SmallVector<Value> inputs =
      getBuffers({query, op.getKey(), op.getValue(), orQuery(op.getMask()),
                  orQuery(op.getDocuments()), orQuery(op.getBias()),
                  orQuery(op.getRowKeys())});
  inputs.append(getBuffers(moreInputs));
  SmallVector<Value> outputs = getBuffers(op.getResults());
  bool backward = !moreInputs.empty();
  // The scratch buffer follows the gradients of query, key and value.
  constexpr size_t kScratch = 3;
  bool biasGrad = outputs.size() > kScratch;
  if (backward)
    outputs.insert(outputs.begin() + kScratch,
                   b.alloc(getBuffer(op.getLogSumExp()).getType()));

  ArrayRef<int64_t> shape = getTensorType(query).getShape();
  exec::AttentionOp::create(
      b, inputs, outputs,
      {shape[0], shape[1], op.getKey().getType().getDimSize(1), shape[2],
       shape.size() == 5 ? shape[3] : 1, shape.back()},
      getElementTypeOrSelf(query), op.getScale(), op.getDropout(),
      op.getCausal(), bool(op.getMask()), backward, bool(op.getDocuments()),
      op.getWindow(), getFullBiasType(op), biasGrad, op.getRingAttr());
}

void FunctionLowering::deliver(const Port &output, Value tensor,
                               ArrayRef<int64_t> piece) {
  if (!outputRecords || output.index >= outputRecords.size())
    return;
  NamedAttrList attrs(cast<DictionaryAttr>(outputRecords[output.index]));
  attrs.set("index", b.getI64IntegerAttr(output.index));
  attrs.set("layout", output.layout);
  if (!piece.empty())
    attrs.set("piece", b.getDenseI64ArrayAttr(piece));
  exec::OutputOp::create(b, TypeRange(), ValueRange(getBuffer(tensor)), attrs);
}

/// Unrolls it. All pieces launch the same kernels, on other rows of the stacks.
LogicalResult FunctionLowering::lower(LoopOp op) {
  static_assert(LoopOp::kRowAlignment % exec::kAlignment == 0);
  Block &body = *op.getBody();
  for (int64_t piece = 0; piece < op.getCount(); ++piece) {
    for (Operation &inner : body)
      for (Value result : inner.getResults())
        buffers.erase(result);
    auto bind = [&](Value inner, Value outer) {
      Value buffer = getBuffer(outer);
      int64_t rowBytes = getByteSize(outer.getType()) / op.getCount();
      if (inner.getType() != outer.getType())
        buffer = b.view(buffer, piece * rowBytes, rowBytes);
      buffers[getOwner(inner)] = buffer;
    };
    for (auto [inner, outer] :
         llvm::zip_equal(body.getArguments(), op.getOperands()))
      bind(inner, outer);
    auto results = llvm::zip_equal(body.back().getOperands(), op.getResults());
    for (auto [inner, outer] : results)
      if (!streams.contains(outer))
        bind(inner, outer);
    if (failed(lower(body)))
      return failure();
    for (auto [inner, outer] : results) {
      if (!streams.contains(outer))
        continue;
      auto [output, first] = streams.at(outer);
      deliver(output, inner, {first[0], first[1] + piece * first[2], first[2]});
    }
  }
  return success();
}

LogicalResult FunctionLowering::lower(Block &body) {
  for (Operation &op : body.without_terminator()) {
    b.setLoc(op.getLoc());
    if (auto loop = dyn_cast<LoopOp>(op)) {
      if (failed(lower(loop)))
        return failure();
      continue;
    }
    bool isKnown = true;
    llvm::TypeSwitch<Operation *>(&op)
        .Case<FusionOp, ContractOp, GroupedContractOp, ConvolutionOp,
              CollectiveOp>([&](auto op) { lower(op); })
        .Case([&](AttentionOp op) { lowerAttention(op, {}); })
        .Case([&](AttentionGradOp op) {
          lowerAttention(op, op.getOperands().take_back(3));
        })
        .Default([&](Operation *op) { isKnown = isa<ReshapeOp>(op); });
    if (!isKnown)
      return op.emitOpError("is in no fusion; run --oslo-fuse first");
  }
  return success();
}

/// Makes as long a chain of kernels as it can work in the buffer of `tensor`.
void FunctionLowering::overwriteOperands(Value tensor) {
  Value buffer = getBuffer(tensor);
  do
    tensor = findOperandToOverwrite(tensor);
  while (tensor && buffers.try_emplace(getOwner(tensor), buffer).second);
}

FailureOr<Routine> FunctionLowering::run(func::FuncOp function) {
  SmallVector<Port> arguments = getArguments(function);
  for (const Port &port : arguments)
    buffers[port.value] = addArgument(port);
  if (auto module = function->getParentOfType<ModuleOp>())
    for (ModelOp model : module.getOps<ModelOp>())
      outputRecords = model->getAttrOfType<ArrayAttr>(kOutputsAttr);
  SmallVector<Port> outputs;
  for (auto [number, result] : llvm::enumerate(getResults(function))) {
    const Port &port = result;
    if (auto pieces = function.getResultAttrOfType<DenseI64ArrayAttr>(
            number, kPiecesAttr)) {
      if (pieces.size() != 3 || !port.value.getDefiningOp<LoopOp>())
        return function.emitError()
               << "has a result with " << kPiecesAttr
               << ", wanted three numbers on the result of an oslo.loop";
      streams[port.value] = {port, pieces.asArrayRef()};
      continue;
    }
    if (port.kind == PortKind::Output) {
      outputs.push_back(port);
      continue;
    }
    const Port *updated = llvm::find_if(arguments, [&](const Port &argument) {
      return argument.is(port.kind, port.index);
    });
    Value buffer = updated == arguments.end() ? addArgument(port)
                                              : buffers[updated->value];
    routine.arguments[cast<BlockArgument>(buffer).getArgNumber()].isWritten =
        true;
    if (buffers.try_emplace(getOwner(port.value), buffer).first->second !=
        buffer)
      return function.emitError(
          "a result has no buffer of its own; run --oslo-fuse first");
  }
  for (auto [number, port] : llvm::enumerate(getResults(function)))
    if (function.getResultAttr(number, kInPlaceAttr))
      overwriteOperands(port.value);
  for (Operation &op : llvm::reverse(function.front()))
    if (op.hasAttr(kInPlaceAttr))
      overwriteOperands(op.getResult(0));

  if (failed(lower(function.front())))
    return failure();
  for (const Port &output : outputs)
    deliver(output, output.value);
  placeAwaits(routine.op);
  return routine;
}

FailureOr<Routine> oslo::lowerToRoutine(ProgramBuilder &program,
                                        func::FuncOp function,
                                        const Twine &name) {
  return FunctionLowering(program, program.addRoutine(name)).run(function);
}

const Routine::Argument *Routine::find(const Argument &other) const {
  const Argument *found = llvm::find_if(arguments, [&](const Argument &own) {
    return own.kind == other.kind && own.index == other.index;
  });
  return found == arguments.end() ? nullptr : found;
}

bool oslo::runsWeightGradsFirst(const Routine &inputGrads,
                                const Routine &weightGrads) {
  auto waits = [&](const Routine::Argument &read) {
    const Routine::Argument *shared = inputGrads.find(read);
    return shared && shared->isWritten;
  };
  return inputGrads && weightGrads &&
         !exec::RoutineOp(weightGrads.op)
              .getOps<exec::ConvolutionOp>()
              .empty() &&
         llvm::none_of(weightGrads.arguments, waits);
}

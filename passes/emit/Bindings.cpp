//===- Bindings.cpp - Where the trainer finds things ----------------------===//

#include "passes/emit/Bindings.h"

#include "dialects/exec/Tables.h"
#include "dialects/oslo/Logged.h"
#include "dialects/oslo/Members.h"
#include "dialects/oslo/Tables.h"
#include "passes/emit/Conversions.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace oslo::emit {

/// The first op that binds each name, in the order of the program's list.
template <typename Op> using Bindings = llvm::MapVector<StringAttr, Op>;

/// The position of `op`'s name in `bindings`, which gains it if it is new.
template <typename Op>
static FailureOr<uint32_t> intern(Op op, Bindings<Op> &bindings) {
  auto entry = bindings.insert({op.getNameAttr(), op}).first;
  Op first = entry->second;
  if (first.getType() == op.getType() && first.getLayout() == op.getLayout())
    return static_cast<uint32_t>(entry - bindings.begin());
  InFlightDiagnostic error = op.emitOpError();
  error << "binds " << op.getNameAttr() << " as " << op.getType() << " with "
        << op.getLayout();
  error.attachNote(first.getLoc()) << "but this binds it as " << first.getType()
                                   << " with " << first.getLayout();
  return error;
}

static std::optional<std::vector<std::string>> getNames(ArrayAttr list) {
  if (!list)
    return std::nullopt;
  std::vector<std::string> names;
  for (StringRef name : list.getAsValueRange<StringAttr>())
    names.emplace_back(name);
  return names;
}

static program::Parameter describe(exec::ParameterOp op, MeshAttr mesh) {
  auto type = cast<RankedTensorType>(op.getType());
  Logged logged = getLogged(op).value_or(Logged());
  DenseFPElementsAttr table = getTableValues(op);
  ArrayRef<char> values = table ? table.getRawData() : ArrayRef<char>();
  return {
      .name = op.getName().str(),
      .aliases =
          getNames(op.getAliasesAttr()).value_or(std::vector<std::string>()),
      .storedShape = op.getStored().value_or(type.getShape()),
      .sharding = getSharding(type, op.getLayout(), mesh),
      .computeType = getDType(type.getElementType()),
      .mean = op.getMean().convertToFloat(),
      .deviation = op.getDeviation().convertToFloat(),
      .role = static_cast<program::ParameterRole>(op.getRole()),
      .isInteger = op.getInteger(),
      .isComplex = op.getComplex(),
      .values = {{values.data(), values.size()}},
      .origins = getNames(op->getAttrOfType<ArrayAttr>(kOriginsAttr)),
      .logKey = logged.key.str(),
      .logReduction = static_cast<program::Reduction>(logged.kind)};
}

static program::Input describe(exec::InputOp op, MeshAttr mesh) {
  auto type = cast<RankedTensorType>(op.getType());
  return {.name = op.getName().str(),
          .sharding = getSharding(type, op.getLayout(), mesh),
          .type = getDType(type.getElementType()),
          .limit = op.getLimit(),
          .ignored = op.getIgnored()};
}

static uint64_t getOffset(Value buffer) { return getRef(buffer).offset; }

static program::ParameterSlot getSlot(exec::ParameterOp op, uint32_t index) {
  program::ParameterSlot slot{index, getRef(op.getMaster()),
                              getRef(op.getCompute()), getRefs(op.getState())};
  if (AxesAttr axes = op.getSpreadAttr()) {
    slot.spread = axes.getValue();
    slot.first = op.getFirst().value_or(0);
    slot.held = exec::getBufferBytes(op.getCompute()) * CHAR_BIT /
                cast<ShapedType>(op.getType()).getElementTypeBitWidth();
  }
  return slot;
}

static LogicalResult bindInputs(exec::StageOp op,
                                Bindings<exec::InputOp> &inputs,
                                std::vector<program::InputSlot> &slots) {
  for (auto input : op.getOps<exec::InputOp>()) {
    FailureOr<uint32_t> index = intern(input, inputs);
    if (failed(index))
      return failure();
    slots.push_back({*index, getOffset(input.getBuffer()),
                     static_cast<uint64_t>(input.getStride())});
  }
  return success();
}

static LogicalResult bindStage(exec::StageOp op,
                               Bindings<exec::ParameterOp> &parameters,
                               Bindings<exec::InputOp> &inputs,
                               program::Stage &stage) {
  stage.arenaBytes = *op.getArenaBytes();
  stage.hostPoolBytes = op.getHostBytes().value_or(0);
  for (auto parameter : op.getOps<exec::ParameterOp>()) {
    FailureOr<uint32_t> index = intern(parameter, parameters);
    if (failed(index))
      return failure();
    stage.parameters.push_back(getSlot(parameter, *index));
  }
  if (failed(bindInputs(op, inputs, stage.inputs)))
    return failure();
  if (op.getParentOp().getEntry() != EntryPoint::Train)
    return success();
  auto metrics = llvm::to_vector(op.getOps<exec::MetricsOp>());
  if (metrics.size() != 1)
    return op.emitOpError()
           << "has " << metrics.size() << " exec.metrics, wanted 1";
  stage.loss = getOffset(metrics.front().getLoss());
  stage.squaredGradNorm = getOffset(metrics.front().getSquaredGradNorm());
  return success();
}

static program::Parameter describe(const Member &member, int64_t number,
                                   program::Parameter stack) {
  stack.heldAlong = stack.sharding.splits.front();
  stack.holder = number / stack.sharding.localShape.front();
  stack.name = member.name.str();
  stack.aliases.clear();
  for (StringAttr alias : member.aliases)
    stack.aliases.push_back(alias.str());
  auto dropFront = [](auto &...dims) { (dims.erase(dims.begin()), ...); };
  dropFront(stack.storedShape, stack.sharding.shape, stack.sharding.localShape,
            stack.sharding.splits);
  return stack;
}

/// Moves `slot` past one member.
static void advance(program::ParameterSlot &slot,
                    const program::Parameter &member) {
  int64_t elements = llvm::product_of(member.sharding.localShape);
  if (slot.spread) {
    slot.first += elements;
    return;
  }
  uint64_t width = byteWidth(member.computeType);
  slot.master.offset +=
      elements * (slot.master == slot.compute ? width : sizeof(float));
  slot.compute.offset += elements * width;
  for (program::Ref &state : slot.optimizerState)
    state.offset += elements * sizeof(float);
}

/// The trainer knows only the members of a stack.
static void unstack(ArrayRef<SmallVector<Member>> members,
                    program::Program &program) {
  std::vector<uint32_t> firsts;
  for (auto [parameter, own] :
       llvm::zip_equal(std::exchange(program.parameters, {}), members)) {
    firsts.push_back(program.parameters.size());
    for (auto [number, member] : llvm::enumerate(own))
      program.parameters.push_back(
          describe(member, int64_t(number), parameter));
    if (own.empty())
      program.parameters.push_back(parameter);
  }
  firsts.push_back(program.parameters.size());
  for (program::Stage &stage : program.stages) {
    for (const auto &stack : std::exchange(stage.parameters, {})) {
      program::ParameterSlot slot;
      int64_t holder = -1;
      for (uint32_t index :
           llvm::seq(firsts[stack.parameter], firsts[stack.parameter + 1])) {
        const program::Parameter &member = program.parameters[index];
        // Each rank's members lie from the start of its shard.
        if (std::exchange(holder, member.holder) != member.holder)
          slot = stack;
        slot.parameter = index;
        stage.parameters.push_back(slot);
        advance(slot, member);
      }
    }
  }
}

/// `stage` has a slot for each member by now.
static LogicalResult addTables(exec::StageOp op, program::Stage &stage) {
  DenseMap<Operation *, uint32_t> firstSlots;
  uint32_t numSlots = 0;
  for (auto parameter : op.getOps<exec::ParameterOp>())
    firstSlots[parameter] =
        std::exchange(numSlots, numSlots + exec::getNumEntries(parameter));
  for (auto binding : op.getOps<exec::TableOp>()) {
    program::ParameterTable table{.master = getRef(binding.getMaster()),
                                  .rowElements = binding.getRow(),
                                  .slots = {},
                                  .ends = getOffset(binding.getEnds()),
                                  .rates = getOffset(binding.getRates()),
                                  .decays = getOffset(binding.getDecays())};
    for (exec::ParameterOp parameter : exec::getParameters(binding))
      for (int64_t member : llvm::seq(exec::getNumEntries(parameter)))
        table.slots.push_back(firstSlots.at(parameter) + member);
    size_t entries = exec::getBufferBytes(binding.getEnds()) / sizeof(float);
    if (entries != table.slots.size())
      return binding.emitOpError() << "has " << entries << " entries for "
                                   << table.slots.size() << " parameters";
    for (program::Ref scalar : getRefs(binding.getState()))
      for (uint32_t slot : table.slots) {
        stage.parameters[slot].scalarState.push_back(scalar);
        scalar.offset += sizeof(float);
      }
    stage.tables.push_back(std::move(table));
  }
  return success();
}

static program::Output describe(exec::OutputOp op, MeshAttr mesh) {
  auto type = cast<RankedTensorType>(op.getType());
  return {.name = op.getName().str(),
          .storedShape = op.getStored().value_or(type.getShape()),
          .sharding = getSharding(type, op.getLayout(), mesh),
          .type = getDType(type.getElementType()),
          .isOptional = op.getOptional(),
          .feeds = op.getFeeds().value_or("").str(),
          .isNextToken = op.getNextToken()};
}

static LogicalResult addOutputs(exec::ProgramOp op, program::Program &program) {
  std::map<int64_t, exec::OutputOp> outputs;
  op.walk([&](exec::OutputOp output) { outputs[output.getIndex()] = output; });
  for (auto [index, output] : outputs) {
    if (index != std::ssize(program.outputs))
      return output.emitOpError()
             << "has index " << index << ", but no output has "
             << program.outputs.size();
    program.outputs.push_back(describe(output, op.getMesh()));
  }
  return success();
}

static LogicalResult addForwardStages(exec::ProgramOp op,
                                      program::Program &program) {
  Bindings<exec::InputOp> inputs;
  for (auto [stage, whole] :
       llvm::zip(op.getOps<exec::StageOp>(), program.stages)) {
    program::ForwardStage &own = getForward(whole, op.getEntry());
    own.arenaBytes = *stage.getArenaBytes();
    own.hostPoolBytes = stage.getHostBytes().value_or(0);
    if (failed(bindInputs(stage, inputs, own.inputs)))
      return failure();
    for (auto mean : stage.getOps<exec::MeanOp>()) {
      own.means.push_back(
          {getOffset(mean.getSum()), getOffset(mean.getWeight())});
      if (stage.getIndex() == 0)
        program.means.push_back(mean.getName().str());
    }
  }
  for (exec::InputOp input : inputs.values())
    getForward(program, op.getEntry())
        .inputs.push_back(describe(input, op.getMesh()));
  return addOutputs(op, program);
}

LogicalResult addStages(ArrayRef<exec::ProgramOp> ops,
                        program::Program &program) {
  exec::ProgramOp op = ops.front();
  Bindings<exec::ParameterOp> parameters;
  Bindings<exec::InputOp> inputs;
  for (auto stage : op.getOps<exec::StageOp>())
    if (failed(bindStage(stage, parameters, inputs,
                         program.stages.emplace_back())))
      return failure();
  for (exec::ParameterOp parameter : parameters.values())
    program.parameters.push_back(describe(parameter, op.getMesh()));
  unstack(llvm::map_to_vector<0>(parameters.values(), getMembers), program);
  for (auto [stage, bound] :
       llvm::zip(op.getOps<exec::StageOp>(), program.stages))
    if (failed(addTables(stage, bound)))
      return failure();
  for (exec::InputOp input : inputs.values())
    program.inputs.push_back(describe(input, op.getMesh()));
  for (exec::ProgramOp each : ops)
    if (each.getEntry() != EntryPoint::Train &&
        failed(addForwardStages(each, program)))
      return failure();
  return success();
}

} // namespace oslo::emit

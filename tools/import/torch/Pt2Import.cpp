//===- Pt2Import.cpp - Models that torch.export has traced ----------------===//

#include "tools/import/torch/Pt2Import.h"

#include "dialects/oslo/Files.h"
#include "dialects/oslo/Source.h"
#include "tools/import/Graft.h"
#include "tools/import/torch/InputShapes.h"
#include "tools/import/torch/Interpreter.h"
#include "tools/import/torch/Payloads.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

#include <cmath>

using namespace mlir;
using namespace oslo;
using namespace oslo::torch;
using llvm::Error;
using llvm::Expected;

namespace {
/// States that are tied. Each starts as a parameter, since only the graph tells
/// whether it changes, and so whether it may be a constant.
struct Weight {
  SmallVector<const State *, 1> states;
  ParameterOp parameter;
  /// The parameter in the element type of its source.
  Value initial;
  std::optional<Tensor> tensor;
  bool changes = false;

  const State &getState() const { return *states.front(); }
  const Payload &getPayload() const { return getState().payload; }
};

class Pt2Importer {
public:
  Pt2Importer(const Archive &archive, const Program &program,
              const Symbols &symbols, MLIRContext &context)
      : archive(archive), program(program), b(context, program.name),
        interpreter(b, program.graph, symbols) {
    interpreter.clampsStrictly = program.clampsStrictly;
  }

  Expected<OwningOpRef<ModuleOp>> import(const Export &source,
                                         const ImportOptions &options);

private:
  Error translate();
  Error settleWeights();
  Error addEvaluation(const Export &source, const ImportOptions &options);
  Error checkForcedEvaluation();
  void declareInputs();
  void declareWeights();
  void declare(Weight &weight);
  Error addUpdate(Weight &weight);
  Error settle(Weight &weight);
  Error chooseInitial(Weight &weight);

  const Archive &archive;
  const Program &program;
  RawModel b;
  Interpreter interpreter;
  std::vector<Weight> weights;
  int64_t batch = 0;
  Value loss;
};
} // namespace

void Pt2Importer::declareInputs() {
  for (const Input &input : program.inputs) {
    const TensorInfo &info = program.graph.tensors.at(input.argument);
    Extents shape = *interpreter.symbols.evaluate(info);
    batch = shape.front();
    b.enter(input.name, "input");
    interpreter.define(
        input.argument,
        Tensor(b.input(input.name, shape, getElementType(b, info.type))));
  }
}

/// Tensors without data all name one empty entry, tied or not.
static bool areTied(const State &lhs, const State &rhs) {
  const Payload &left = lhs.payload, &right = rhs.payload;
  return (lhs.fileNames.front() == rhs.fileNames.front() ||
          (left.hasData && left.entry == right.entry)) &&
         left.info == right.info;
}

void Pt2Importer::declareWeights() {
  for (const State &state : program.states) {
    auto tied = llvm::find_if(weights, [&](const Weight &weight) {
      return areTied(weight.getState(), state);
    });
    (tied == weights.end() ? weights.emplace_back() : *tied)
        .states.push_back(&state);
  }
  for (Weight &weight : weights)
    declare(weight);
}

void Pt2Importer::declare(Weight &weight) {
  SetVector<StringRef> names;
  for (const State *state : weight.states)
    names.insert_range(state->fileNames);
  const TensorInfo &info = weight.getPayload().info;
  StringRef path = weight.getState().name;
  b.enter(path.contains('.') ? path.rsplit('.').first : "", "parameter");
  weight.parameter = b.parameter(names.front(), info.getExampleShape());
  if (names.size() > 1)
    weight.parameter.setAliasesAttr(
        b.getStrArrayAttr(names.getArrayRef().drop_front()));
  if (weight.getState().kind != State::Parameter || isInteger(info.type))
    weight.parameter.setRole(ParameterRole::Buffer);
  else if (!info.requiresGrad)
    weight.parameter.setRole(ParameterRole::Frozen);
  weight.parameter.setInteger(isInteger(info.type));
  weight.parameter.setComplex(info.isComplex);
  weight.initial = b.cast(weight.parameter, getElementType(b, info.type));
  weight.tensor = Tensor(weight.initial);
  for (const State *state : weight.states)
    interpreter.define(state->argument, *weight.tensor);
}

Error Pt2Importer::addUpdate(Weight &weight) {
  Value value = weight.tensor->read(b);
  for (const State *state : weight.states)
    if (!state->update.empty())
      value = interpreter.read(state->update);
  if (!value)
    return archive.isDamaged("no op updates '" + weight.getState().name + "'");
  if (value == weight.initial)
    return Error::success();
  if (weight.parameter.isTrained())
    return makeError("the model changes its parameter '{0}' in place; make it "
                     "a buffer, or leave it to the optimizer",
                     weight.getState().name);
  weight.parameter.setRole(ParameterRole::Buffer);
  weight.changes = true;
  b.setLoc(value.getLoc());
  UpdateOp::create(b, weight.parameter, b.toFloat(value));
  return Error::success();
}

/// Turns what is neither learned nor changed into a constant.
Error Pt2Importer::settle(Weight &weight) {
  const State &state = weight.getState();
  const TensorInfo &info = weight.getPayload().info;
  bool isEmpty = llvm::is_contained(info.getExampleShape(), 0);
  if (weight.parameter.use_empty() &&
      (state.kind == State::Constant || isEmpty)) {
    weight.parameter.erase();
    return Error::success();
  }
  bool isConstant = state.kind == State::Constant ||
                    (state.kind == State::Buffer && isInteger(info.type));
  if (!isConstant || weight.changes || !state.payload.hasData ||
      weight.parameter.use_empty())
    return chooseInitial(weight);

  Expected<std::vector<double>> values = readValues(archive, state);
  if (!values)
    return values.takeError();
  b.setInsertionPoint(weight.parameter);
  b.setLoc(weight.parameter.getLoc());
  weight.initial.replaceAllUsesWith(
      b.literal(shapeOf(weight.initial), elementOf(weight.initial), *values));
  if (weight.initial != weight.parameter)
    weight.initial.getDefiningOp()->erase();
  weight.parameter.erase();
  return Error::success();
}

/// A table cannot be drawn at random, so its mean is NaN, which the trainer
/// refuses to start from.
Error Pt2Importer::chooseInitial(Weight &weight) {
  const State &state = weight.getState();
  for (const State *tied : weight.states) {
    if (!tied->initial)
      continue;
    b.setInitial(weight.parameter, tied->initial->first, tied->initial->second);
    return Error::success();
  }
  if (state.kind == State::Parameter || weight.parameter.use_empty())
    return Error::success();

  double mean = StringRef(state.name).ends_with("running_var");
  bool isTable = state.kind == State::Constant;
  if (state.payload.hasData) {
    Expected<std::vector<double>> values = readValues(archive, state);
    if (!values)
      return values.takeError();
    mean = llvm::sum_of(*values) / double(values->size());
    isTable = !llvm::all_equal(*values);
  }
  isTable &= !weight.changes;
  b.setInitial(weight.parameter, isTable ? NAN : mean, /*deviation=*/0);
  return Error::success();
}

Error Pt2Importer::translate() {
  declareInputs();
  declareWeights();
  if (b.hasComplaint())
    return makeError("an input or a parameter {0}", b.takeComplaint());
  interpreter.run();
  loss = interpreter.read(program.loss);
  if (loss &&
      llvm::is_contained(
          llvm::map_range(weights, std::mem_fn(&Weight::initial)), loss))
    return makeError("the loss does not depend on the inputs");
  if (!loss)
    return archive.isDamaged("no op gives its loss '" + program.loss + "'");
  return Error::success();
}

Error Pt2Importer::settleWeights() {
  b.eraseDeadOps(loss);
  for (Weight &weight : weights)
    if (Error error = settle(weight))
      return error;
  return Error::success();
}

/// Of an export of one mode, only dropout and norms tell what the other does.
Error Pt2Importer::checkForcedEvaluation() {
  constexpr StringLiteral kWayOut =
      ", and the export does not say if it would in evaluation mode; export "
      "the model with oslo_opt.export, which records both modes";
  DenseSet<Value> changed;
  for (Weight &weight : weights)
    if (weight.tensor->read(b) != weight.initial ||
        llvm::any_of(weight.states, [&](const State *state) {
          // What a norm would have written is a stand-in now.
          Value value = interpreter.read(state->update);
          return value && !value.getDefiningOp<UnrealizedConversionCastOp>();
        }))
      changed.insert(weight.parameter);
  b.eraseDeadOps(loss);
  for (RandomKeysOp keys : b.getModel().getOps<RandomKeysOp>())
    return makeError("{0} draws random numbers{1}", describeSource(keys),
                     kWayOut);
  for (ParameterOp buffer : b.getModel().getOps<ParameterOp>())
    if (changed.contains(buffer) && !buffer.use_empty())
      return makeError("the model changes '{0}' as it runs{1}",
                       buffer.getName(), kWayOut);
  return Error::success();
}

/// Fails if the model can only be trained.
Error Pt2Importer::addEvaluation(const Export &source,
                                 const ImportOptions &options) {
  if (!program.evaluationError.empty())
    return makeError("evaluation mode could not be exported: {0}",
                     program.evaluationError);
  Expected<std::optional<Program>> recorded = source.readEvaluation();
  if (!recorded)
    return recorded.takeError();
  const Program &evaluated = recorded->has_value() ? **recorded : program;
  Expected<Symbols> symbols = chooseSizes(evaluated, options);
  if (!symbols)
    return symbols.takeError();
  Pt2Importer other(archive, evaluated, *symbols, *b.getContext());
  other.interpreter.forcesEvaluation = !recorded->has_value();
  if (Error error = other.translate())
    return error;
  for (const Input &output : evaluated.outputs) {
    Argument named;
    named.kind = Argument::Tensor;
    named.text = output.argument;
    if (Datum *datum = other.interpreter.lookup(named);
        datum && datum->tensor && !datum->chosen)
      other.b.output(output.name, datum->tensor->read(other.b));
  }
  if (other.b.hasComplaint())
    return makeError("an output {0}", other.b.takeComplaint());
  if (!recorded->has_value())
    if (Error error = other.checkForcedEvaluation())
      return error;

  // What training changes is no constant, even if evaluation leaves it alone.
  llvm::StringSet<> changing;
  for (const Weight &weight : weights)
    if (weight.changes)
      changing.insert(weight.getState().name);
  for (Weight &weight : other.weights)
    weight.changes = changing.contains(weight.getState().name);
  if (Error error = other.settleWeights())
    return error;
  loss = graftEvaluation(b, loss, other.b, other.loss);
  return Error::success();
}

Expected<OwningOpRef<ModuleOp>>
Pt2Importer::import(const Export &source, const ImportOptions &options) {
  if (Error error = translate())
    return error;
  for (Weight &weight : weights)
    if (Error error = addUpdate(weight))
      return error;
  if (Error error = settleWeights())
    return error;
  if (Error error = addEvaluation(source, options))
    b.refuseEvaluation(toString(std::move(error)));
  for (const auto &[name, text] : program.files)
    setFile(b.getModule(), name, text);
  return b.finish(loss, batch, options);
}

Expected<OwningOpRef<ModuleOp>>
oslo::importPt2(const std::filesystem::path &path, const ImportOptions &options,
                MLIRContext &context) {
  Expected<Export> opened = Export::open(path, options.inEvalMode);
  if (!opened)
    return opened.takeError();
  const auto &[archive, program] = *opened;
  Expected<Symbols> symbols = chooseSizes(program, options);
  if (!symbols)
    return symbols.takeError();
  return Pt2Importer(archive, program, *symbols, context)
      .import(*opened, options);
}

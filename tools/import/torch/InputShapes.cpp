//===- InputShapes.cpp - The sizes at which an export is imported ---------===//

#include "tools/import/torch/InputShapes.h"

#include "runtime/data/DataFile.h"
#include "runtime/support/Text.h"
#include "tools/support/Messages.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::torch;

namespace {
/// An extent that something asks of a dimension of an input.
struct Demand {
  const Input *input;
  size_t dim;
  int64_t extent;
  /// Empty for the example, which yields to all others.
  std::string origin;
};
} // namespace

static ArrayRef<Size> getSizes(const Program &program, const Input &input) {
  return program.graph.tensors.at(input.argument).sizes;
}

static Error addDataDemands(const Program &program,
                            const ImportOptions &options,
                            std::vector<Demand> &demands) {
  const std::filesystem::path &path = options.data;
  runtime::TensorMap tensors;
  if (Error error =
          catchRuntimeError([&] { tensors = runtime::describeData(path); }))
    return error;
  bool isOneArray =
      tensors.contains("") && (program.inputs.size() == 1 || options.predicts);
  for (const Input &input : program.inputs) {
    bool isFirst = &input == &program.inputs.front();
    auto tensor = tensors.find(isOneArray && isFirst ? "" : input.name);
    if (tensor == tensors.end() && options.predicts)
      continue;
    if (tensor == tensors.end())
      return makeError("\"{0}\" has no '{1}', which the model takes; give a "
                       ".safetensors that holds each input by its name",
                       path.string(), input.name);
    std::vector<int64_t> shape = tensor->second.shape;
    if (options.rollout > 0 && isInteger(tensor->second.type))
      continue;
    if (options.rollout > 0 && shape.size() > getSizes(program, input).size())
      shape.erase(shape.begin() + 1);
    if (shape.size() != getSizes(program, input).size())
      return makeError("'{0}' in \"{1}\" has the shape {2}, but the model was "
                       "exported with {3} dimensions",
                       input.name, path.string(), runtime::formatShape(shape),
                       getSizes(program, input).size());
    for (size_t dim = 1; dim < shape.size(); ++dim)
      demands.push_back(
          {&input, dim, shape[dim],
           formatv("\"{0}\", whose '{1}' has the shape {2},", path.string(),
                   input.name, runtime::formatShape(shape))});
  }
  return Error::success();
}

/// --seq is dimension 1 of the inputs where that may vary, or else of the one
/// that has it already.
static Error addSequenceDemands(const Program &program, int64_t sequence,
                                std::vector<Demand> &demands) {
  auto hasRows = [&](const Input &input) {
    return getSizes(program, input).size() > 1;
  };
  auto isAsked = [&](const Demand &demand) {
    return demand.dim == 1 && demand.extent == sequence;
  };
  if (any_of(demands, isAsked))
    return Error::success();
  std::string origin = formatv("--seq {0}", sequence);
  for (const Input &input : make_filter_range(program.inputs, hasRows))
    if (const Size &size = getSizes(program, input)[1];
        !size.expression.empty() || size.example == sequence)
      demands.push_back({&input, 1, sequence, origin});
  if (any_of(demands, isAsked))
    return Error::success();
  auto first = find_if(program.inputs, hasRows);
  if (first == program.inputs.end())
    return makeError("{0} contradicts the export, whose inputs are vectors; "
                     "drop the flag",
                     origin);
  demands.push_back({&*first, 1, sequence, origin});
  return Error::success();
}

static Error check(const Program &program, const Symbols &symbols,
                   const Demand &demand) {
  const Size &size = getSizes(program, *demand.input)[demand.dim];
  auto contradicts = [&](const Twine &found) {
    return makeError("{0} contradicts the export, where dimension {1} of '{2}' "
                     "{3}",
                     demand.origin.empty() ? "the example" : demand.origin,
                     demand.dim, demand.input->name, found.str());
  };
  std::optional<int64_t> extent = symbols.evaluate(size);
  if (!extent)
    return contradicts("cannot be " + Twine(demand.extent));
  if (demand.origin.empty())
    return Error::success();
  if (*extent != demand.extent && size.expression.empty())
    return contradicts("is fixed at " + Twine(*extent) +
                       "; export it again at the new size, or with that "
                       "dimension in dynamic_shapes");
  if (*extent != demand.extent)
    return contradicts("is tied to another, which makes it " + Twine(*extent));
  for (StringRef symbol : Symbols::listSymbols(size)) {
    auto range = program.ranges.find(symbol);
    if (range == program.ranges.end())
      continue;
    // The exporter assumes of every size that it is not 1, and yet its graphs
    // hold for 1.
    auto [least, most] = range->second;
    int64_t value = symbols.getValues().lookup(symbol);
    if (value > most)
      return contradicts("is at most " + Twine(most));
    if (value < least && least > 2)
      return contradicts("is at least " + Twine(least));
  }
  return Error::success();
}

Expected<Symbols> oslo::torch::chooseSizes(const Program &program,
                                           const ImportOptions &options) {
  if (program.inputs.empty())
    return makeError("the model takes no tensors, so it has nothing to train "
                     "on");
  std::vector<Demand> demands;
  for (const Input &input : program.inputs) {
    ArrayRef<Size> sizes = getSizes(program, input);
    const Input &first = program.inputs.front();
    if (sizes.empty() ||
        sizes[0].example != getSizes(program, first)[0].example)
      return makeError(
          "the input '{0}' has the shape {1}, but every input must have the "
          "samples along dimension 0; give each sample its own, or make it a "
          "buffer",
          input.name,
          runtime::formatShape(
              program.graph.tensors.at(input.argument).getExampleShape()));
    if (options.batch)
      demands.push_back(
          {&input, 0, *options.batch, formatv("--batch {0}", *options.batch)});
  }
  if (!options.data.empty())
    if (Error error = addDataDemands(program, options, demands))
      return error;
  if (options.sequence)
    if (Error error = addSequenceDemands(program, *options.sequence, demands))
      return error;
  for (const Input &input : program.inputs)
    for (auto [dim, size] : enumerate(getSizes(program, input)))
      demands.push_back({&input, dim, size.example, ""});

  Symbols symbols;
  for (const Demand &demand : demands)
    symbols.solve(getSizes(program, *demand.input)[demand.dim], demand.extent);
  for (const Demand &demand : demands)
    if (Error error = check(program, symbols, demand))
      return error;
  return symbols;
}

//===- Export.cpp - Reading the programs of an archive --------------------===//

#include "tools/import/torch/Export.h"

#include "tools/import/torch/Schema.h"
#include "tools/import/torch/Trees.h"
#include "tools/support/Messages.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/VersionTuple.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::torch;

constexpr int64_t kSchemaVersion = 8, kHintsVersion = 1;
constexpr StringLiteral kTrainProgram = "model", kEvalProgram = "eval";
constexpr StringLiteral kHintsEntry = "extra/oslo.json";

/// Has `read` go through an entry, and reports what it found amiss.
static Error readEntry(const Archive &archive, StringRef entry,
                       function_ref<Error(Field)> read) {
  Expected<json::Value> json = archive.readJson(entry);
  if (!json)
    return json.takeError();
  std::string problem;
  Error error = read(Field(*json, problem));
  if (problem.empty())
    return error;
  consumeError(std::move(error));
  return archive.isDamaged("in " + entry + ", " + problem);
}

//===----------------------------------------------------------------------===//
// The signature
//===----------------------------------------------------------------------===//

static void readInputs(Field module, Program &program) {
  std::vector<std::string> names = nameInputs(module);
  size_t leaf = 0;
  for (Field item : module["signature"]["input_specs"].items()) {
    Field spec = item.choice();
    auto addState = [&](State::Kind kind) {
      State &state = program.states.emplace_back();
      state.kind = kind;
      state.argument = spec["arg"]["name"].text();
      std::string key = (spec.getKey() + "_name").str();
      state.name = spec[key].exists() ? spec[key].text() : state.argument;
      state.fileNames = {state.name};
    };
    if (spec.getKey() == "parameter") {
      addState(State::Parameter);
    } else if (spec.getKey() == "buffer") {
      addState(spec["persistent"].flag() ? State::Buffer : State::Constant);
    } else if (spec.getKey() == "tensor_constant") {
      addState(State::Constant);
    } else if (spec.getKey().ends_with("_input")) {
      // Those that are no tensors keep their places until the hints are read.
      Input &input = program.inputs.emplace_back();
      if (Field tensor = spec["arg"]["as_tensor"]; tensor.exists()) {
        input.argument = tensor["name"].text();
        if (!program.graph.tensors.contains(input.argument))
          tensor.complain("a tensor of the graph");
      }
      input.name = leaf < names.size() ? names[leaf++] : input.argument;
    }
  }
}

static Error readOutputs(Field module, Program &program) {
  std::vector<std::string> names = nameOutputs(module);
  size_t leaf = 0;
  for (Field item : module["signature"]["output_specs"].items()) {
    Field spec = item.choice();
    for (Field name : {spec["buffer_name"], spec["parameter_name"]})
      for (State &state : program.states)
        if (name.exists() && name.text() == state.name)
          state.update = spec["arg"]["name"].text();
    if (spec.getKey() != "user_output")
      continue;
    std::string name = leaf < names.size() ? names[leaf++] : "";
    bool isNamedLoss = name == "loss";
    Argument output = readArgument(spec["arg"]);
    auto info = program.graph.tensors.find(output.text);
    if (output.kind != Argument::Tensor || info == program.graph.tensors.end())
      continue;
    bool isScalar = isFloat(info->second.type) &&
                    all_of(info->second.sizes,
                           [](const Size &size) { return size == Size(); });
    if (isNamedLoss && !isScalar)
      return makeError("the output 'loss' is no float scalar; reduce it, as "
                       "with .mean()");
    if (isScalar && (isNamedLoss || program.loss.empty()))
      program.loss = output.text;
    if (!isScalar && !name.empty())
      program.outputs.push_back({output.text, name});
  }
  // As in `return loss, logits`.
  if (program.outputs.size() == 1 && all_of(program.outputs[0].name, isDigit))
    program.outputs[0].name = "output";
  if (program.loss.empty())
    return makeError("the model returns no float scalar to minimize; return "
                     "the loss from its forward, or pass one to "
                     "oslo_opt.export");
  return Error::success();
}

static void readRanges(Field ranges, Program &program) {
  for (Field range : ranges.members()) {
    Field least = range["min_val"], most = range["max_val"];
    program.ranges[range.getKey()] = {least.exists() ? least.integer() : 0,
                                      most.exists() ? most.integer()
                                                    : INT64_MAX};
  }
}

/// Of "2.16.0+cu132" and the like. Empty if there is none.
static llvm::VersionTuple readRelease(Field field) {
  llvm::VersionTuple release;
  if (field.exists())
    release.tryParse(StringRef(field.text()).take_while([](char letter) {
      return llvm::isDigit(letter) || letter == '.';
    }));
  return release;
}

static Error readModule(Field root, Program &program) {
  int64_t version = root["schema_version"]["major"].integer();
  if (version != kSchemaVersion)
    return makeError("the export has schema version {0}, but this release "
                     "reads version {1}, which PyTorch 2.9 to 2.16 write",
                     version, kSchemaVersion);
  program.clampsStrictly =
      readRelease(root["torch_version"]) >= llvm::VersionTuple(2, 14);
  Field module = root["graph_module"];
  program.graph = readGraph(module["graph"]);
  readRanges(root["range_constraints"], program);
  readInputs(module, program);
  return readOutputs(module, program);
}

//===----------------------------------------------------------------------===//
// Payloads and hints
//===----------------------------------------------------------------------===//

/// Fills in those that have no data yet. `folder` is "weights" or "constants".
static Error readPayloads(const Archive &archive, StringRef programName,
                          StringRef folder, Program &program) {
  std::string entry =
      formatv("data/{0}/{1}_{0}_config.json", folder, programName);
  if (!archive.contains(entry))
    return Error::success();
  return readEntry(archive, entry, [&](Field root) -> Error {
    for (State &state : program.states) {
      Field field = root["config"][state.name];
      if (!field.exists() || state.payload.hasData)
        continue;
      if (field["use_pickle"].flag())
        return makeError("'{0}' is stored as a pickle, which is never loaded; "
                         "make it a plain tensor before the export",
                         state.name);
      Payload &payload = state.payload;
      payload.entry =
          formatv("data/{0}/{1}", folder, field["path_name"].text());
      payload.info = readTensorInfo(field["tensor_meta"]);
      payload.hasData = archive.getSize(payload.entry) > 0;
      if (!archive.contains(payload.entry))
        return archive.isDamaged("it has no " + payload.entry);
    }
    return Error::success();
  });
}

static Error readHints(Field root, Program &program) {
  if (int64_t version = root["version"].integer(); version != kHintsVersion)
    return makeError("{0} has version {1}, but this release reads version {2}",
                     kHintsEntry, version, kHintsVersion);
  if (root["name"].exists())
    program.name = root["name"].text();
  if (root["evaluation_error"].exists())
    program.evaluationError = root["evaluation_error"].text();
  for (auto [input, name] : llvm::zip(program.inputs, root["inputs"].items()))
    if (name.exists())
      input.name = name.text();
  for (State &state : program.states) {
    if (std::vector<Field> names = root["names"][state.name].items();
        !names.empty()) {
      state.fileNames.clear();
      for (Field name : names)
        state.fileNames.push_back(name.text().str());
    }
    if (std::vector<Field> pair = root["init"][state.name].items();
        pair.size() == 2)
      state.initial = {pair[0].number(), pair[1].number()};
  }
  for (Field file : root["files"].members()) {
    StringRef name = file.getKey();
    if (name.empty() || name.contains('/') || name.starts_with("."))
      file.complain("named as a plain file");
    program.files[name.str()] = file.text();
  }
  return Error::success();
}

static Expected<std::string> chooseProgram(const Archive &archive,
                                           bool inEvalMode) {
  std::vector<std::string> names = archive.getPrograms();
  StringRef wanted = inEvalMode ? kEvalProgram : kTrainProgram;
  if (is_contained(names, wanted))
    return wanted.str();
  if (names.size() == 1 && !inEvalMode)
    return names.front();
  return makeError("\"{0}\" has no program '{1}', only '{2}'; write it with "
                   "oslo_opt.export, which records both modes",
                   archive.getName(), wanted, join(names, "', '"));
}

static Expected<Program> readProgram(const Archive &archive, bool inEvalMode) {
  Expected<std::string> name = chooseProgram(archive, inEvalMode);
  if (!name)
    return name.takeError();
  Program program;
  program.name = "model";
  if (Error error =
          readEntry(archive, "models/" + *name + ".json",
                    [&](Field root) { return readModule(root, program); }))
    return error;

  // The program for evaluation borrows the data that it lacks.
  for (StringRef folder : {"weights", "constants"})
    for (StringRef owner : {StringRef(*name), StringRef(kTrainProgram)})
      if (Error error = readPayloads(archive, owner, folder, program))
        return error;
  for (const State &state : program.states)
    if (state.payload.entry.empty())
      return makeError("\"{0}\" does not describe '{1}' in JSON; if it is from "
                       "before PyTorch 2.9, export it again",
                       archive.getName(), state.name);

  if (archive.contains(kHintsEntry))
    if (Error error = readEntry(archive, kHintsEntry, [&](Field root) {
          return readHints(root, program);
        }))
      return error;
  erase_if(program.inputs,
           [](const Input &input) { return input.argument.empty(); });
  return program;
}

Expected<Export> Export::open(const std::filesystem::path &path,
                              bool inEvalMode) {
  Expected<Archive> archive = Archive::open(path);
  if (!archive)
    return archive.takeError();
  Expected<Program> program = readProgram(*archive, inEvalMode);
  if (!program)
    return program.takeError();
  return Export{std::move(*archive), std::move(*program)};
}

Expected<std::optional<Program>> Export::readEvaluation() const {
  if (!is_contained(archive.getPrograms(), kEvalProgram))
    return std::nullopt;
  return readProgram(archive, /*inEvalMode=*/true);
}

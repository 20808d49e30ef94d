//===- RuntimeParsers.cpp - What a planned binary reads -------------------===//

#include "runtime/checkpoint/Checkpoint.h"
#include "runtime/control/Callback.h"
#include "runtime/data/ColumnReader.h"
#include "runtime/data/DataSpec.h"
#include "runtime/data/Safetensors.h"
#include "runtime/feed/Dataset.h"
#include "runtime/feed/RowReader.h"
#include "runtime/launch/Hostfile.h"
#include "runtime/options/FitOptions.h"
#include "runtime/options/InferenceOptions.h"
#include "runtime/program/Serialization.h"
#include "runtime/support/Checksum.h"
#include "test/fuzz/Parser.h"

#include <fstream>
#include <nlohmann/json.hpp>

using namespace oslo;
using namespace oslo::runtime;
using InputFiles = std::span<const fuzz::InputFile>;

/// Reads the first and the last elements of each column.
static void readColumns(InputFiles files) {
  DataFile file = readDataHeader(files[0].name);
  FileStamp stamp(file.path, /*start=*/0, /*sampleBytes=*/64);
  ColumnReader reader;
  for (const auto &[name, column] : file.columns)
    reader.add(column);
  for (const auto &[name, column] : file.columns) {
    int64_t size = program::numElements(column.shape);
    std::vector<float> values(std::min<int64_t>(size, 16));
    for (int64_t first : {int64_t{0}, size - std::ssize(values)})
      if (size > 0)
        reader.read(stamp, column, first, std::span(values), size);
  }
}

/// Cuts tokens into rows, with the positions that their documents give.
static void readTokens(InputFiles files) {
  constexpr int64_t kLength = 4;
  program::Program model;
  for (const char *name : {"input_ids", "labels", "position_ids"})
    model.inputs.push_back({name,
                            {{1, kLength}, {1, kLength}, {0, 0}},
                            program::DType::I32,
                            /*limit=*/1000,
                            kIgnoredLabel});
  Dataset dataset(model, model.inputs, {.path = files[0].name, .eosToken = 0},
                  /*seed=*/0);
  dataset.checkLeadingRows();
  RowReader reader(dataset);
  for (uint32_t input = 0; input < model.inputs.size(); ++input) {
    Tile tile(dataset, input, model.mesh, {});
    std::vector<std::byte> row(tile.bytes);
    for (int64_t index : {int64_t{0}, *dataset.rows() / 2, *dataset.rows() - 1})
      reader.read(tile, {.row = index}, row.data());
  }
}

static void readEnds(const WholeTensors &tensors) {
  for (const auto &[name, tensor] : tensors) {
    std::vector<float> values(std::min<int64_t>(tensor.size(), 16));
    for (int64_t first : {int64_t{0}, tensor.size() - std::ssize(values)})
      if (!values.empty() && tensor.type != StoredType::Other)
        tensor.read(first, values);
  }
}

static void readWeights(InputFiles files) {
  if (files.size() == 1)
    readColumns(files);
  readEnds(wrapTensors(openWeights(files.back().name)));
}

static void readCheckpoint(InputFiles files) {
  // With a wrong checksum, no changed manifest would get far.
  auto manifest = nlohmann::json::parse(files[0].bytes, /*cb=*/nullptr,
                                        /*allow_exceptions=*/false);
  if (manifest.is_object()) {
    manifest.erase("checksum");
    uint32_t sum = checksum(manifest.dump());
    manifest["checksum"] = sum;
    std::ofstream(kManifestFile) << manifest;
  }
  Checkpoint checkpoint(".");
  checkpoint.checkParts();
  for (const auto &[name, file] : checkpoint.manifest.files)
    checkpoint.readFile(name);
  readEnds(checkpoint.model);
  readEnds(checkpoint.adapter);
  for (const auto &[state, tensors] : checkpoint.states)
    readEnds(tensors);
}

/// An input flips bits of a program, so that the corpus outlives the format.
static void readProgram(InputFiles files) {
  program::Program sample;
  sample.parameters.resize(1);
  sample.routines.emplace_back().body.resize(2);
  sample.stages.emplace_back().step.body.resize(2);
  std::string bytes = program::serialize(sample);
  bytes.resize(std::max(bytes.size(), files[0].bytes.size()));
  std::ranges::transform(files[0].bytes, bytes, bytes.begin(), std::bit_xor());
  program::serialize(program::deserialize(bytes, /*owner=*/nullptr));
}

/// A command and its words, one to a line, and the files that they name.
static void readFlags(InputFiles files) {
  std::istringstream lines(files[0].bytes);
  std::string command;
  std::getline(lines, command);
  std::vector<std::string> words;
  for (std::string word; std::getline(lines, word);)
    words.push_back(word);
  if (command == "evaluate")
    parseEvaluateOptions(words);
  else if (command == "predict")
    parsePredictOptions(words);
  else if (command == "hosts")
    readHostfile("hosts", /*ranks=*/4, /*ranksPerHost=*/std::nullopt);
  else if (command == "decide")
    std::ranges::for_each(words, parseDecision);
  else
    formatDataSpec(parseDataSpec(parseFitOptions(words).data.path));
}

std::span<const fuzz::Parser> fuzz::getParsers() {
  static constexpr Parser kParsers[] = {
      {"npy", "data.npy", readColumns},
      {"npz", "data.npz", readColumns},
      {"safetensors", "data.safetensors", readWeights},
      {"tokens", "data.bin", readTokens},
      {"checkpoint", kManifestFile, readCheckpoint},
      {"program", "program", readProgram},
      {"flags", "words", readFlags},
  };
  return kParsers;
}

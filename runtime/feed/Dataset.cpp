//===- Dataset.cpp - Data files bound to a program's inputs ---------------===//

#include "runtime/feed/Dataset.h"

#include "runtime/data/DataSpec.h"
#include "runtime/data/PythonStream.h"
#include "runtime/data/TokenFile.h"
#include "runtime/feed/RowReader.h"
#include "runtime/support/Hash.h"

#include <algorithm>
#include <cmath>
#include <iomanip>

namespace oslo::runtime {
namespace {

using Source = std::vector<BoundFile>;

int64_t countRows(const Source &source) {
  return source.back().firstRow + source.back().rows;
}

/// Weights become whole numbers that add up to about 2^40, so that turns are
/// dealt without rounding.
std::vector<BatchOrder::Share> shareOut(std::span<const SourceSpec> specs,
                                        std::span<const Source> sources) {
  long double total = 0, sum = 0;
  for (const SourceSpec &spec : specs)
    total += spec.weight.value_or(1);
  std::vector<BatchOrder::Share> shares;
  int64_t least = 1;
  for (size_t i = 0; i < sources.size(); ++i) {
    sum += specs[i].weight.value_or(1);
    shares.push_back(
        {countRows(sources[i]),
         std::max<int64_t>(least, std::llround(std::ldexp(sum / total, 40)))});
    least = shares.back().weightSoFar + 1;
  }
  return shares;
}

/// How much of each file its fingerprint covers.
uint64_t sampleBytesOf(size_t files) {
  return std::max<uint64_t>(16 << 10, (16 << 20) / files);
}

} // namespace

Dataset::Dataset(const program::Program &program,
                 std::span<const program::Input> wanted,
                 const DataOptions &options, uint64_t seed)
    : inputs(wanted.begin(), wanted.end()),
      needsFullBatches(program.needsFullBatches), seed(seed) {
  if (inputs.empty())
    fail("this program takes no inputs, so it cannot train on ", options.path);
  if (options.eosToken)
    eosTokens = {*options.eosToken};
  else if (program.files.contains("config.json"))
    eosTokens = findEosTokens(program.files.at("config.json"));

  std::vector<SourceSpec> specs = parseDataSpec(options.path);
  BindingRules rules{inputs,
                     program.inputs,
                     options.path,
                     /*derivesForRows=*/specs.size() > 1 ||
                         options.completesTokens,
                     /*hasEosTokens=*/!eosTokens.empty(),
                     /*ignoresLabels=*/options.isForPrediction};
  size_t files = 0;
  for (const SourceSpec &spec : specs) {
    if (spec.weight || sources.empty())
      sources.emplace_back();
    Source &source = sources.back();
    size_t before = source.size();
    for (const DataFile &file : openShards(spec.pattern)) {
      BoundFile bound(file, rules);
      bound.firstRow = source.empty() ? 0 : countRows(source);
      if (bound.rows > 0)
        source.push_back(std::move(bound));
    }
    if (source.size() == before)
      fail(std::filesystem::path(spec.pattern),
           " has no rows: a token file needs at least ",
           inputs[0].sharding.shape.back(), " tokens, the length of one");
    files += source.size() - before;
  }

  order = {0, inputs[0].sharding.shape[0],
           options.shuffle ? std::optional(seed) : std::nullopt,
           options.dropLast};
  for (Source &source : sources) {
    order.rows += countRows(source);
    for (BoundFile &file : source) {
      file.stampFiles(sampleBytesOf(files));
      if (file.header.kind == DataFile::Kind::Stream && files > 1)
        fail(
            "a stream from Python cannot be joined or blended with other data");
    }
  }
  if (sources.size() > 1 && options.isForPrediction)
    fail("a blend repeats some rows and leaves others out, but predictions "
         "follow the data row by row; drop the weights, as in A,B");
  if (sources.size() > 1)
    order.blend = shareOut(specs, sources);
  if (sources[0][0].header.kind == DataFile::Kind::Stream)
    addStream(sources[0][0]);
  if (stepsPerEpoch() == 0)
    fail("--drop-last leaves nothing of ", order.rows, " rows, as a batch has ",
         order.batchSize, "; drop the flag, or give more data");
}

void Dataset::addStream(const BoundFile &example) {
  DataFile batch = example.header;
  uint64_t offset = 0;
  for (auto &[name, column] : batch.columns) {
    column.shape[0] = order.batchSize;
    column.offset = offset;
    offset += storedBytes(column.type, column.shape).value_or(0);
  }
  streamed = example;
  streamed->header = std::move(batch);
  streamed->stamp = {};
  streamed->stamp.path = PythonStream::batchFile(example.header.path);
  order.rows = example.header.streamRows.value_or(0);
}

std::optional<int64_t> Dataset::rows() const {
  return order.rows > 0 ? std::optional(order.rows) : std::nullopt;
}

std::optional<int64_t> Dataset::stepsPerEpoch() const {
  return rows() ? std::optional(order.stepsPerEpoch()) : std::nullopt;
}

Metadata Dataset::identity() const {
  uint64_t hash = 0;
  auto add = [&](uint64_t word) { hash = hashIndex(hash, word); };
  for (const BatchOrder::Share &share : order.blend) {
    add(share.rows);
    add(share.weightSoFar);
  }
  for (const Source &source : sources)
    for (const BoundFile &file : source) {
      add(file.stamp.fingerprint);
      add(file.indexStamp.fingerprint);
      for (const auto &[name, column] : file.header.columns)
        add(hashBytes(concat(name, " ", static_cast<int>(column.type),
                             column.bigEndian, column.columnMajor,
                             formatShape(column.shape))));
      if (const std::optional<Masking> &masking = file.header.masking)
        add(hashBytes(concat(masking->token, " ", masking->vocabulary, " ",
                             masking->rate)));
      if (file.splitsAtEos())
        std::ranges::for_each(eosTokens, add);
    }
  // A stream's first rows may be augmented at random.
  return {{"data",
           streamed ? "from Python"
                    : concat(std::hex, std::setfill('0'), std::setw(16), hash)},
          {"batch", std::to_string(order.batchSize)},
          {"rows", rows() ? std::to_string(order.rows) : "unknown"},
          {"seed", std::to_string(seed)},
          {"shuffle", order.shuffleSeed ? "on" : "off"},
          {"drop_last", order.dropLast ? "on" : "off"}};
}

void Dataset::checkLeadingRows() const {
  constexpr int64_t kMaxValues = int64_t{1} << 24;
  RowReader reader(*this);
  for (uint32_t input = 0; input < inputs.size(); ++input)
    for (const Source &source : sources) {
      int64_t left = kMaxValues / static_cast<int64_t>(sources.size());
      for (auto file = source.begin(); file != source.end() && left > 0; ++file)
        left -= reader.checkValues(*file, input, left);
    }
}

void Dataset::checkFull(int64_t samples) const {
  if (checksFullBatches && samples < order.batchSize)
    fail(needsFullBatches, " reads across the samples, so every batch must be ",
         "full, but the last has ", samples, " of ", order.batchSize,
         " rows; give the data a multiple of ", order.batchSize,
         " rows, or add --drop-last");
}

void Dataset::checkFullBatches(std::optional<int64_t> steps) {
  checksFullBatches = !needsFullBatches.empty();
  if (rows() && steps.value_or(INT64_MAX) >= order.stepsPerEpoch())
    checkFull(order.samples(order.stepsPerEpoch() - 1));
}

} // namespace oslo::runtime

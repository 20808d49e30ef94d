//===- Payloads.cpp - The data of an export's tensors ---------------------===//

#include "tools/import/torch/Payloads.h"

#include "runtime/data/Safetensors.h"
#include "runtime/support/Text.h"
#include "tools/support/Files.h"
#include "tools/support/Messages.h"
#include "llvm/ADT/StringSet.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::torch;

/// Checks that every element lies within `bytes`.
static Error checkLayout(const Archive &archive, const State &state,
                         uint64_t bytes) {
  // A broadcast tensor has more elements than its data.
  constexpr double kMaxRepeats = 1 << 28;
  const TensorInfo &info = state.payload.info;
  if (info.type == runtime::StoredType::Other)
    return makeError(
        "'{0}' holds 8-bit floats or the like, which cannot be trained",
        state.name);
  bool fits = info.offset >= 0 && info.sizes.size() == info.strides.size();
  double end = double(info.offset) + 1, count = 1;
  for (auto [size, stride] : llvm::zip(info.sizes, info.strides)) {
    fits &= size.example > 0 && stride >= 0;
    end += (double(size.example) - 1) * double(stride);
    count *= double(size.example);
  }
  if (fits && count <= end + kMaxRepeats &&
      end * double(*runtime::storedBytes(info.type, {})) <= double(bytes))
    return Error::success();
  return archive.isDamaged(
      formatv("'{0}' of shape {1} does not fit the {2} bytes of {3}",
              state.name, runtime::formatShape(info.getExampleShape()), bytes,
              state.payload.entry));
}

namespace {
/// Keeps the last entry, since many tensors may be views of one storage.
class PayloadReader {
public:
  explicit PayloadReader(const Archive &archive) : archive(archive) {}

  /// Passes on the elements in row-major order, some at a time.
  Error forEachRun(const State &state,
                   function_ref<void(ArrayRef<double>)> take);

private:
  const Archive &archive;
  std::string entry, bytes;
};
} // namespace

Error PayloadReader::forEachRun(const State &state,
                                function_ref<void(ArrayRef<double>)> take) {
  constexpr int64_t kMaxRun = 1 << 14;
  if (entry != state.payload.entry) {
    if (Error error = archive.read(state.payload.entry).moveInto(bytes))
      return error;
    entry = state.payload.entry;
  }
  if (Error error = checkLayout(archive, state, bytes.size()))
    return error;
  const TensorInfo &info = state.payload.info;
  std::vector<int64_t> shape = info.getExampleShape();
  uint64_t width = *runtime::storedBytes(info.type, {});
  int64_t count = product_of(shape);
  std::vector<double> run;
  for (int64_t index = 0; index < count; index += std::ssize(run)) {
    run.resize(info.isContiguous() ? std::min(kMaxRun, count - index) : 1);
    int64_t position = info.offset, rest = index;
    for (auto [extent, stride] :
         llvm::zip(reverse(shape), reverse(info.strides))) {
      position += rest % extent * stride;
      rest /= extent;
    }
    runtime::convertElements(info.type, bytes.data() + position * width, run);
    take(run);
  }
  return Error::success();
}

Expected<std::vector<double>> oslo::torch::readValues(const Archive &archive,
                                                      const State &state) {
  std::vector<double> values;
  if (Error error = PayloadReader(archive).forEachRun(
          state, [&](ArrayRef<double> run) { append_range(values, run); }))
    return error;
  return values;
}

static bool hasTrainedData(const Program &program) {
  return any_of(program.states, [](const State &state) {
    return state.kind == State::Parameter && state.payload.hasData;
  });
}

template <typename T>
static void write(raw_ostream &out, ArrayRef<double> run) {
  SmallVector<T, 1> values(run.begin(), run.end());
  out.write(reinterpret_cast<const char *>(values.data()),
            values.size_in_bytes());
}

/// Those that have data, once for each name, in the order of a safetensors
/// file: the integers and complex numbers, which are wider, first.
static std::vector<const State *> listSaved(const Program &program) {
  std::vector<const State *> states;
  StringSet<> names;
  for (bool wide : {true, false})
    for (const State &state : program.states)
      if (state.kind != State::Constant && state.payload.hasData &&
          (isInteger(state.payload.info.type) ||
           state.payload.info.isComplex) == wide &&
          names.insert(state.fileNames.front()).second)
        states.push_back(&state);
  return states;
}

static Error writeWeights(const Archive &archive, const Program &program,
                          const std::filesystem::path &path) {
  if (!hasTrainedData(program))
    return makeError("\"{0}\" was exported without weights", archive.getName());
  std::vector<const State *> states = listSaved(program);
  std::vector<runtime::NamedShape> shapes;
  for (const State *state : states) {
    const auto &[entry, info, hasData] = state->payload;
    if (Error error = checkLayout(archive, *state, archive.getSize(entry)))
      return error;
    shapes.push_back({state->fileNames.front(), info.getExampleShape(),
                      isInteger(info.type) ? runtime::StoredType::I64
                                           : runtime::StoredType::F32,
                      info.isComplex});
  }
  return writeFile(path, [&](raw_ostream &out) -> Error {
    out << runtime::layOutSafetensors(shapes, {{"format", "pt"}}).header;
    PayloadReader reader(archive);
    for (const State *state : states) {
      auto *append =
          isInteger(state->payload.info.type) ? write<int64_t> : write<float>;
      if (Error error = reader.forEachRun(
              *state, [&](ArrayRef<double> run) { append(out, run); }))
        return error;
    }
    return Error::success();
  });
}

Expected<bool> oslo::torch::hasWeights(const std::filesystem::path &path) {
  Expected<Export> opened = Export::open(path, /*inEvalMode=*/false);
  if (!opened)
    return opened.takeError();
  return hasTrainedData(opened->program);
}

Error oslo::torch::saveWeights(const std::filesystem::path &path,
                               const std::filesystem::path &output) {
  Expected<Export> opened = Export::open(path, /*inEvalMode=*/false);
  if (!opened)
    return opened.takeError();
  return writeWeights(opened->archive, opened->program, output);
}

//===- Program.h - What the compiler hands to the runtime -------*- C++ -*-===//
//
// Plain data that mirrors the `exec` dialect op for op. Every decision is
// already made: sizes, offsets and the order of work. All tensors are dense and
// row-major, and every buffer starts at a multiple of `kAlignment`.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_RUNTIME_PROGRAM_PROGRAM_H
#define OSLO_RUNTIME_PROGRAM_PROGRAM_H

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace oslo::program {

inline constexpr uint32_t kFormatVersion = 7;
inline constexpr uint64_t kAlignment = 256;

enum class Target : uint8_t { Cpu, Cuda };
enum class Optimizer : uint8_t {
  Sgd,
  AdamW,
  Adam,
  RmsProp,
  Adagrad,
  Lamb,
  NovoGrad,
};

/// `Bool` takes one byte, 0 or 1.
enum class DType : uint8_t { F32, BF16, F16, I32, Bool };

constexpr uint64_t byteWidth(DType type) {
  if (type == DType::Bool)
    return 1;
  return type == DType::BF16 || type == DType::F16 ? 2 : 4;
}

//===----------------------------------------------------------------------===//
// Mesh
//===----------------------------------------------------------------------===//

/// Major to minor. `Microbatch` is an axis in time: one rank visits all of its
/// coordinates, so it takes no part in rank numbers.
enum class Axis : uint8_t {
  Pipeline,
  Data,
  Microbatch,
  Expert,
  Context,
  Depth,
  Height,
  Width,
  TensorDepth,
  TensorRow,
  Tensor,
};
inline constexpr unsigned kNumAxes = 11;

/// Bit `i` stands for `Axis(i)`.
using AxisSet = uint32_t;

/// The size of each axis. A rank's number is its row-major index.
using Mesh = std::array<int64_t, kNumAxes>;

/// All axes that are not given have size 1.
constexpr Mesh
makeMesh(std::initializer_list<std::pair<Axis, int64_t>> sizes = {}) {
  Mesh mesh;
  mesh.fill(1);
  for (auto [axis, size] : sizes)
    mesh[static_cast<unsigned>(axis)] = size;
  return mesh;
}

/// The ranks that differ from this one only along `axes`, in rank order. If
/// `stages` is not empty, only those pipeline coordinates take part.
struct Group {
  AxisSet axes = 0;
  std::vector<int64_t> stages;

  bool operator==(const Group &) const = default;
};

/// How a tensor is cut. Along dimension `d` a rank holds `localShape[d]`
/// elements from `shard * localShape[d]` on, where `shard` is its row-major
/// index over the axes in `splits[d]`. What lies past `shape[d]` is padding.
struct Sharding {
  std::vector<int64_t> shape;
  std::vector<int64_t> localShape;
  std::vector<AxisSet> splits;
};

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

/// The 32-bit values that kernels read at run time, so that changing one needs
/// no rebuild.
enum class Setting : uint8_t {
  // i32: this rank's coordinates, in the order of `Axis`.
  Pipeline,
  Data,
  Microbatch,
  Expert,
  Context,
  Depth,
  Height,
  Width,
  TensorDepth,
  TensorRow,
  Tensor,
  RandomKey,    ///< i32: a hash of the seed and the step.
  SiteBase,     ///< i32: a call's first random site, or a slice's first row.
  Samples,      ///< i32: how many rows of this step's batch count.
  RingRank,     ///< i32: this rank's place in the running `RingHop`.
  RingDistance, ///< i32: the distance of that hop.
  // f32 from here on.
  LearningRate,
  WeightDecay, ///< 1 if a parameter's decay shrinks its weights, else 0.
  ClipNorm,    ///< Infinity when clipping is off.
  Beta1,
  Beta2,
  Epsilon,
  BiasCorrection1, ///< 1 - beta1^step
  BiasCorrection2, ///< 1 - beta2^step
  LossScale,       ///< What gradients are multiplied by until the update.
  L2Penalty,       ///< 1 if a parameter's decay adds to its gradient, else 0.
  Share1,       ///< What a first moment takes of the gradient: often 1 - beta1.
  Share2,       ///< Likewise for a second moment.
  RootEpsilon,  ///< Added to a second moment under its root.
  Nesterov,     ///< 1 or 0.
  InitialSum,   ///< What Adagrad adds to its sums in this step.
  TrustLimit,   ///< The largest trust ratio of LAMB.
  AlwaysAdapt,  ///< 1 if that ratio applies without decay too, else 0.
  AverageShare, ///< What the moving average takes of the new weights.
};
inline constexpr unsigned kNumSettings = kNumAxes + 23;
using Settings = std::array<uint32_t, kNumSettings>;

/// Runs tasks [begin, end) of a CPU kernel. Tasks are independent, and results
/// do not depend on how they are shared among threads.
using CpuKernelFn = void (*)(void *const *buffers, const uint32_t *settings,
                             int64_t begin, int64_t end);

/// A CUDA kernel's parameters are its buffers, then each of the
/// `kNumSettings` words.
struct Kernel {
  std::string name;
  uint64_t entryOffset = 0; ///< CPU: where it starts in `Code::cpuImage`.
  int64_t tasks = 1;        ///< CPU
  uint32_t module = 0;      ///< CUDA: index into `Code::cudaModules`.
  std::array<uint32_t, 3> grid{1, 1, 1};
  std::array<uint32_t, 3> block{1, 1, 1};
  uint32_t dynamicSharedBytes = 0;
  /// CUDA: by compute capability, a kernel with the same parameters that such a
  /// GPU runs in its place.
  std::map<uint32_t, uint32_t> variants = {};
};

struct CudaModule {
  std::string ptx;
  /// Machine code by compute capability, such as 90.
  std::map<uint32_t, std::vector<uint8_t>> cubins;
};

struct Code {
  /// Position-independent code and constants that call nothing outside
  /// themselves. It runs from any page-aligned address.
  std::vector<uint8_t> cpuImage;
  /// What `cpuImage` needs of the processor, by LLVM's names, such as "avx2".
  std::vector<std::string> cpuFeatures;
  std::vector<CudaModule> cudaModules;
  std::vector<Kernel> kernels;
};

//===----------------------------------------------------------------------===//
// Instructions
//===----------------------------------------------------------------------===//

/// An address. A stage's frame is the whole arena.
struct Ref {
  enum class Base : uint8_t { Frame, HostPool, Argument };
  Base base = Base::Frame;
  uint32_t argument = 0;
  uint64_t offset = 0;

  bool operator==(const Ref &) const = default;
};

/// Attention that takes the keys of the rank `distance` after this one along
/// `axes`, if there are any. All hops share their kernels.
struct RingHop {
  AxisSet axes = 0;
  uint32_t distance = 0;
};

/// `buffers` holds the kernel's operands, then its results.
struct Launch {
  uint32_t kernel = 0;
  std::vector<Ref> buffers;
  RingHop hop = {};
};

/// C[batch, m, n] (+)= A[batch, m, k] * B[batch, k, n], summed in f32. A
/// transposed operand is stored with its last two dimensions swapped.
struct MatmulShape {
  int64_t batch = 1, m = 0, n = 0, k = 0;
  bool transposeA = false, transposeB = false, accumulate = false;
  DType operandType = DType::F32, resultType = DType::F32;

  auto operator<=>(const MatmulShape &) const = default;
};

/// Adds a `bias` of [n] and an `addend` of [m, n], both of the result's type,
/// to one product that does not accumulate.
struct Epilogue {
  std::optional<Ref> bias, addend;
  /// Does the same to C after the plain product, if the library cannot.
  Launch fallback;
};

/// `groups` has an i32 for each stored row of A, which is then one matrix, and
/// `batch` counts the groups. Rows of no group are neither read nor written.
///
///   C[i, :] = A[i, :] * B[groups[i]], or with `transposeA`,
///   C[g] (+)= the sum of A[i, :]' * B[i, :] over the rows i of group g.
struct Matmul {
  MatmulShape shape;
  Ref a, b, c;
  std::optional<Epilogue> epilogue = std::nullopt;
  std::optional<Ref> groups = std::nullopt;
};

/// Features from image and filter, image from features and filter, or filter
/// from image and features.
enum class ConvolutionKind : uint8_t { Forward, Transposed, Filter };

/// Tap t of window w meets position w * stride + t * dilation - padding.
struct ConvolutionDim {
  int64_t positions = 1, taps = 1, windows = 1;
  int64_t stride = 1, padding = 0, dilation = 1;

  auto operator<=>(const ConvolutionDim &) const = default;
};

/// Image:     [batch, groups, inputs, positions...], and zero outside.
/// Filter:    [groups, outputs, inputs, taps...].
/// Features:  [batch, groups, outputs, windows...].
/// Sums are in f32. With fewer than three dimensions, the first are trivial.
/// With `channelsLast`, which is for CUDA alone, the three dimensions lie right
/// after the batch, and after the filter's outputs.
struct ConvolutionShape {
  ConvolutionKind kind = ConvolutionKind::Forward;
  int64_t batch = 1, groups = 1, inputs = 1, outputs = 1;
  std::array<ConvolutionDim, 3> dims{};
  bool accumulate = false;
  DType operandType = DType::F32, resultType = DType::F32;
  uint64_t scratchBytes = 0;
  bool channelsLast = false;

  auto operator<=>(const ConvolutionShape &) const = default;
};

struct Convolution {
  ConvolutionShape shape;
  Ref lhs, rhs, result;
  Ref scratch; ///< Unused if it has no bytes.
};

/// Query, output, their gradients:  [batch, queries, heads, group, depth].
/// Key, value, their gradients:     [batch, keys, heads, depth].
/// Log-sum-exp and scratch (f32):   [batch, queries, heads, group].
/// Row keys (i32):                  the same.
/// Key mask (i32, 0 hides a key):   [batch, keys].
/// Documents (i32), if `packed`:    the same.
/// Bias and its gradient (f32):     `biasShape`.
///
/// Query i does not see key j if j > i under `causal`, if |i - j| >= `window`
/// where that is above 0, or if their documents differ. A query that sees no
/// key yields zeros, and a log-sum-exp of 0. What a masked key or its value
/// holds, even NaN, changes nothing. With `dropout` above 0, the probability of
/// key j is kept where `keepsElement(rowKey, j, threshold)` of Random.h says
/// so, and divided by 1 - dropout.
struct AttentionShape {
  int64_t batch = 0, queries = 0, keys = 0, heads = 0, group = 1, depth = 0;
  float scale = 1, dropout = 0;
  bool causal = false, masked = false, backward = false;
  DType type = DType::F32;
  int64_t window = 0;
  bool packed = false;
  /// [batch, heads, group, queries, keys], with 1 where the bias is broadcast,
  /// which it never is over keys. Zeros stand for no bias.
  std::array<int64_t, 5> biasShape{};
  DType biasType = DType::F32;
  /// Whether the backward pass also gives the bias's gradient.
  bool biasGrad = false;
  /// Above 1, this is one block of an attention around a ring; see Ring.h.
  int64_t ringRanks = 1, stripedShard = 0;

  auto operator<=>(const AttentionShape &) const = default;
};

/// The order of an attention's buffers. The forward pass has those up to
/// `LogSumExp`, and only `biasGrad` has the last. An unused one from `KeyMask`
/// to `RowKeys` repeats `Query`.
enum class AttentionBuffer : uint8_t {
  Query,
  Key,
  Value,
  KeyMask,
  Documents,
  Bias,
  RowKeys,
  Output,
  LogSumExp,
  OutputGrad,
  QueryGrad,
  KeyGrad,
  ValueGrad,
  Scratch,
  BiasGrad,
};

/// CPU only: on CUDA, attention is a few launches with these same buffers.
struct Attention {
  AttentionShape shape;
  std::vector<Ref> buffers;
  RingHop hop = {};
};

enum class CollectiveKind : uint8_t {
  AllReduce,
  AllGather,
  ReduceScatter,
  AllToAll,
  Permute,
};
enum class Reduction : uint8_t { Sum, Max };

/// An i32 for each of the equal `slices` of an all-to-all's source, and of its
/// destination. A slice whose mark is negative does not travel.
struct Marks {
  int64_t slices = 0;
  Ref sent, received;
};

/// The small side is [blocks, count] and the large side [blocks, ranks, count];
/// both sides of an all-reduce are small, and may be the same buffer. With an
/// `event` it runs beside later work, as a `Copy` does. A rank's collectives
/// still run one at a time, and so do its transfers; all start in order.
///
/// Both sides of an all-to-all and of a permute are small. The first cuts them
/// into one run of elements for each member. In the second, member `i` gets the
/// buffer of member `sources[i]`.
struct Collective {
  CollectiveKind kind = CollectiveKind::AllReduce;
  Reduction reduction = Reduction::Sum;
  uint32_t group = 0; ///< Index into `Program::groups`.
  DType type = DType::F32;
  int64_t blocks = 1, count = 0;
  Ref source, destination;
  std::optional<uint32_t> event = std::nullopt;
  std::vector<int64_t> sources = {};
  std::optional<Marks> marks = std::nullopt;
};

/// To or from the rank of `stage` that has this rank's other coordinates.
struct Message {
  int64_t stage = 0;
  Ref buffer;
  uint64_t bytes = 0;
};

/// All messages are posted together, and the transfer ends when all have.
/// Messages between two ranks match in order. `event` is as for `Collective`.
struct Transfer {
  std::vector<Message> sends, receives;
  std::optional<uint32_t> event = std::nullopt;
};

/// Starts once all earlier work has ended, and runs beside later work until
/// the `Await` of its `event`, which is in the same routine.
struct Copy {
  Ref source, destination;
  uint64_t bytes = 0;
  bool toHost = false;
  uint32_t event = 0; ///< Below `Program::numEvents`.
};

struct Await {
  uint32_t event = 0;
};

struct Fill {
  Ref buffer;
  uint64_t bytes = 0;
  uint8_t value = 0; ///< Of each byte.
};

/// `microbatch` and `siteBase` set those settings for the length of the call.
struct Call {
  uint32_t routine = 0;
  std::vector<Ref> arguments;
  uint64_t frameOffset = 0; ///< Of the callee's frame within the caller's.
  std::optional<int32_t> microbatch, siteBase;
};

/// Hands the trainer the running micro-batch's shard of an output, of which
/// `buffer` holds `extent` elements from `start` on along `dim`, and all of
/// each other dimension. Later work may overwrite the buffer.
struct Delivery {
  uint32_t output = 0; ///< Index into `Program::outputs`.
  Ref buffer;
  uint32_t dim = 0;
  int64_t start = 0, extent = 0;
};

using Instruction =
    std::variant<Launch, Matmul, Convolution, Attention, Collective, Transfer,
                 Copy, Await, Fill, Call, Delivery>;

struct Routine {
  std::string name;
  std::vector<Instruction> body;
};

//===----------------------------------------------------------------------===//
// Stages
//===----------------------------------------------------------------------===//

/// What changes a parameter: the optimizer, nothing, or the model itself.
enum class ParameterRole : uint8_t { Trained, Frozen, Buffer };

/// Data that is too large to copy, and whatever keeps it alive.
struct SharedBytes {
  std::string_view bytes = {};
  std::shared_ptr<const void> owner = {};
};

/// With no weights to load, an element starts as `mean` plus `deviation` times
/// a normal number drawn from the seed, the name and its global index.
struct Parameter {
  std::string name;
  /// Other names that a weights file may use.
  std::vector<std::string> aliases;
  /// The shape in files: `sharding.shape` reshaped.
  std::vector<int64_t> storedShape;
  Sharding sharding;
  DType computeType = DType::F32;
  float mean = 0, deviation = 0;
  ParameterRole role = ParameterRole::Trained;
  /// Whether files hold it as integers. It is f32 in memory.
  bool isInteger = false;
  /// Whether files hold it as complex numbers, without the last dimension.
  bool isComplex = false;
  /// The f32 elements of a table, which is in no file. Else empty.
  SharedBytes values = {};
  /// If set, a file may lack it. It then starts as a copy of the first of these
  /// that the file has, or from the seed if they are none.
  std::optional<std::vector<std::string>> origins = std::nullopt;
  /// Only the ranks whose index over `heldAlong` is `holder` have it.
  AxisSet heldAlong = 0;
  int64_t holder = 0;
  /// With a key, it is a buffer that no file holds and that starts each step at
  /// 0. The log gets the reduction of all elements of all that have the key.
  std::string logKey = {};
  Reduction logReduction = Reduction::Sum;
};

/// Where a stage keeps its shard of a parameter, in the arena or the host pool.
/// All padding is zero. A tied parameter has equal copies on several stages.
struct ParameterSlot {
  uint32_t parameter = 0;
  Ref master;  ///< f32, unless it equals `compute`.
  Ref compute; ///< Equals `master` if it is f32, or if it is not trained.
  std::vector<Ref> optimizerState; ///< f32, as `Program::stateNames`.
  /// With `spread`, the shard lies from element `first` on in a flat bucket.
  /// The `i`th rank along those axes has the bucket's `held` elements from `i *
  /// held` on, and the addresses above are those of its part.
  AxisSet spread = 0;
  int64_t first = 0, held = 0;
  /// One f32 in the arena for each of `Program::scalarStateNames`. It is of the
  /// whole parameter, and every rank of the stage has it.
  std::vector<Ref> scalarState = {};
};

/// Tells the update which parameter a row of some master copies belongs to. The
/// trainer fills the three arrays, which have an entry for each of `slots`.
struct ParameterTable {
  Ref master; ///< Of the first row.
  int64_t rowElements = 1;
  std::vector<uint32_t> slots; ///< Into `Stage::parameters`.
  /// Arena offsets of the i32 row at which this rank's part of each ends, of
  /// the f32 factor on its rate, and of its f32 weight decay.
  uint64_t ends = 0, rates = 0, decays = 0;
};

/// Samples lie along dimension 0. Rows that pad a batch repeat one of its real
/// rows, and the padding of any other dimension is zero.
struct Input {
  std::string name;
  Sharding sharding;
  DType type = DType::I32;
  /// If set, values must lie in [0, limit) or equal `ignored`.
  std::optional<int64_t> limit, ignored;
};

/// Micro-batch `i` of the input is at arena offset `offset + i * stride`.
struct InputSlot {
  uint32_t input = 0;
  uint64_t offset = 0, stride = 0;
};

/// Samples lie along dimension 0, and micro-batches as in an input. Padding may
/// hold anything.
struct Output {
  std::string name;
  /// The shape in files: `sharding.shape` reshaped.
  std::vector<int64_t> storedShape;
  Sharding sharding;
  DType type = DType::F32;
  /// Whether it is written only on request.
  bool isOptional = false;
  /// If not empty, the input that it replaces in a rollout, or with
  /// `isNextToken`, extends by one position.
  std::string feeds = {};
  bool isNextToken = false;
};

/// Arena offsets of two f32 values that are whole on every rank after
/// `evaluate`: sums over the batch's real samples, of weighted terms and of
/// their weights.
struct MeanSlot {
  uint64_t sum = 0, weight = 0;
};

enum class EntryPoint : uint8_t { Train, Evaluate, Predict };

/// A stage's part of a forward-only program. It reads the stage's parameters
/// and changes none. It may overwrite the step's inputs, and whatever else a
/// step does not hand to the next.
struct ForwardStage {
  uint64_t arenaBytes = 0, hostPoolBytes = 0;
  /// Into the `inputs` of its `ForwardProgram`.
  std::vector<InputSlot> inputs = {};
  /// One for each of `Program::means`, in `evaluate`.
  std::vector<MeanSlot> means = {};
  Routine body = {};
};

struct ForwardProgram {
  /// If not empty, the binary lacks this program: the reason and the way out.
  std::string absence = "it was built without forward-only programs";
  /// Those that it reads.
  std::vector<Input> inputs = {};
};

/// What every rank of one pipeline coordinate runs. The arena and the host pool
/// start as zeros.
struct Stage {
  uint64_t arenaBytes = 0, hostPoolBytes = 0;
  std::vector<ParameterSlot> parameters;
  std::vector<InputSlot> inputs;
  /// Arena offsets of two f32 values that are whole on every rank after a step.
  uint64_t loss = 0, squaredGradNorm = 0;
  Routine step;
  std::vector<ParameterTable> tables = {};
  ForwardStage evaluate = {}, predict = {};
};

struct TensorType {
  DType element = DType::F32;
  int64_t elements = 0;

  bool operator==(const TensorType &) const = default;
};

/// Of a generated kernel.
struct Signature {
  std::vector<TensorType> buffers;
  uint32_t arguments = 0; ///< How many buffers come before the results.
  /// Two correct builds agree to about the precision of this type.
  DType precision = DType::F32;
};

/// What only the `self-test` command reads.
struct SelfTest {
  /// For the generated kernels, which come first in `Code::kernels`.
  std::vector<Signature> signatures;
  /// CUDA: those same kernels, built for the CPU.
  Code cpuCode;
  /// CUDA: the kernels that each attention launches, in order.
  std::map<AttentionShape, std::vector<uint32_t>> attentionKernels;
};

struct Program {
  std::string model;
  Target target = Target::Cpu;
  Optimizer optimizer = Optimizer::AdamW;
  /// Of the state of each trained parameter, as in torch.optim. All starts as
  /// zeros but "average", the weights' moving average, which starts as they do.
  std::vector<std::string> stateNames, scalarStateNames;
  /// Whether gradients are computed at `Setting::LossScale` times their value.
  bool scalesLoss = false;
  /// If not empty, an op that would read the rows that pad a short batch.
  std::string needsFullBatches;
  Mesh mesh = makeMesh();
  /// How the mesh lies on the devices: its axes from the one whose neighbours
  /// are farthest apart to the nearest. Empty for the order of `Axis`.
  std::vector<Axis> axisOrder;
  uint32_t numEvents = 0;
  std::vector<Group> groups;
  std::vector<Parameter> parameters;
  std::vector<Input> inputs;
  Code code;
  std::vector<Routine> routines;
  std::vector<Stage> stages;
  /// Written beside the trained weights: config.json and plan.json. With an
  /// adapter_config.json, the trained parameters are an adapter to the others.
  std::map<std::string, std::string> files;
  SelfTest selfTest;
  /// Whether the stages have a `step`. One forward-only program may stand
  /// alone.
  bool trains = true;
  ForwardProgram evaluate, predict;
  /// The names of the means that `evaluate` gives. Those of one name add up, as
  /// the first do, which are all "loss".
  std::vector<std::string> means;
  std::vector<Output> outputs;
};

/// Device memory that a CUDA rank takes for cuBLASLt and cuDNN, outside the
/// arena.
inline constexpr uint64_t kCudaWorkspaceBytes = uint64_t{32} << 20;

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_PROGRAM_H

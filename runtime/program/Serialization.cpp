//===- Serialization.cpp - A program as bytes -----------------------------===//
//
// The format version, then every field in the order of its declaration. Numbers
// are little-endian. A container starts with its u64 size, an optional with a
// flag byte, and a variant with its u64 index.
//
//===----------------------------------------------------------------------===//

#include "runtime/program/Serialization.h"

#include "runtime/support/Text.h"

#include <bit>
#include <cstring>
#include <tuple>

namespace oslo::program {
namespace {

static_assert(std::endian::native == std::endian::little);

// The structured binding stops compiling when a struct gains or loses a field.
#define OSLO_FIELDS(Type, ...)                                                 \
  template <typename T>                                                        \
    requires std::same_as<std::remove_const_t<T>, Type>                        \
  auto fieldsOf(T &object) {                                                   \
    auto &[__VA_ARGS__] = object;                                              \
    return std::tie(__VA_ARGS__);                                              \
  }

OSLO_FIELDS(Group, axes, stages)
OSLO_FIELDS(Sharding, shape, localShape, splits)
OSLO_FIELDS(Kernel, name, entryOffset, tasks, module, grid, block,
            dynamicSharedBytes, variants)
OSLO_FIELDS(CudaModule, ptx, cubins)
OSLO_FIELDS(Code, cpuImage, cpuFeatures, cudaModules, kernels)
OSLO_FIELDS(Ref, base, argument, offset)
OSLO_FIELDS(RingHop, axes, distance)
OSLO_FIELDS(Launch, kernel, buffers, hop)
OSLO_FIELDS(MatmulShape, batch, m, n, k, transposeA, transposeB, accumulate,
            operandType, resultType)
OSLO_FIELDS(Epilogue, bias, addend, fallback)
OSLO_FIELDS(Matmul, shape, a, b, c, epilogue, groups)
OSLO_FIELDS(ConvolutionDim, positions, taps, windows, stride, padding, dilation)
OSLO_FIELDS(ConvolutionShape, kind, batch, groups, inputs, outputs, dims,
            accumulate, operandType, resultType, scratchBytes, channelsLast)
OSLO_FIELDS(Convolution, shape, lhs, rhs, result, scratch)
OSLO_FIELDS(AttentionShape, batch, queries, keys, heads, group, depth, scale,
            dropout, causal, masked, backward, type, window, packed, biasShape,
            biasType, biasGrad, ringRanks, stripedShard)
OSLO_FIELDS(Attention, shape, buffers, hop)
OSLO_FIELDS(Marks, slices, sent, received)
OSLO_FIELDS(Collective, kind, reduction, group, type, blocks, count, source,
            destination, event, sources, marks)
OSLO_FIELDS(Message, stage, buffer, bytes)
OSLO_FIELDS(Transfer, sends, receives, event)
OSLO_FIELDS(Copy, source, destination, bytes, toHost, event)
OSLO_FIELDS(Await, event)
OSLO_FIELDS(Fill, buffer, bytes, value)
OSLO_FIELDS(Call, routine, arguments, frameOffset, microbatch, siteBase)
OSLO_FIELDS(Delivery, output, buffer, dim, start, extent)
OSLO_FIELDS(Routine, name, body)
OSLO_FIELDS(Parameter, name, aliases, storedShape, sharding, computeType, mean,
            deviation, role, isInteger, isComplex, values, origins, heldAlong,
            holder, logKey, logReduction)
OSLO_FIELDS(ParameterSlot, parameter, master, compute, optimizerState, spread,
            first, held, scalarState)
OSLO_FIELDS(ParameterTable, master, rowElements, slots, ends, rates, decays)
OSLO_FIELDS(Input, name, sharding, type, limit, ignored)
OSLO_FIELDS(InputSlot, input, offset, stride)
OSLO_FIELDS(Output, name, storedShape, sharding, type, isOptional, feeds,
            isNextToken)
OSLO_FIELDS(MeanSlot, sum, weight)
OSLO_FIELDS(ForwardStage, arenaBytes, hostPoolBytes, inputs, means, body)
OSLO_FIELDS(ForwardProgram, absence, inputs)
OSLO_FIELDS(Stage, arenaBytes, hostPoolBytes, parameters, inputs, loss,
            squaredGradNorm, step, tables, evaluate, predict)
OSLO_FIELDS(TensorType, element, elements)
OSLO_FIELDS(Signature, buffers, arguments, precision)
OSLO_FIELDS(SelfTest, signatures, cpuCode, attentionKernels)
OSLO_FIELDS(Program, model, target, optimizer, stateNames, scalarStateNames,
            scalesLoss, needsFullBatches, mesh, axisOrder, numEvents, groups,
            parameters, inputs, code, routines, stages, files, selfTest, trains,
            evaluate, predict, means, outputs)
#undef OSLO_FIELDS

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <typename T>
concept Record = requires(T &object) { fieldsOf(object); };
template <typename T>
concept Sequence = requires(T &sequence) { sequence.resize(0); };

class Writer {
public:
  template <Scalar T> void write(const T &value) {
    bytes.append(reinterpret_cast<const char *>(&value), sizeof(T));
  }
  template <Record T> void write(const T &object) {
    std::apply([this](const auto &...field) { (this->write(field), ...); },
               fieldsOf(object));
  }
  template <Sequence T> void write(const T &sequence) {
    write(uint64_t{sequence.size()});
    for (const auto &element : sequence)
      write(element);
  }
  template <typename T, size_t N> void write(const std::array<T, N> &array) {
    for (const T &element : array)
      write(element);
  }
  template <typename K, typename V> void write(const std::map<K, V> &map) {
    write(uint64_t{map.size()});
    for (const auto &[key, value] : map) {
      write(key);
      write(value);
    }
  }
  template <typename T> void write(const std::optional<T> &optional) {
    write(optional.has_value());
    if (optional)
      write(*optional);
  }
  void write(const SharedBytes &shared) {
    write(uint64_t{shared.bytes.size()});
    bytes += shared.bytes;
  }
  void write(const Instruction &instruction) {
    write(uint64_t{instruction.index()});
    std::visit([this](const auto &held) { this->write(held); }, instruction);
  }

  std::string bytes;
};

class Reader {
public:
  Reader(std::string_view bytes, std::shared_ptr<const void> owner)
      : rest(bytes), owner(std::move(owner)) {}

  template <typename T> T next() {
    T value{};
    read(value);
    return value;
  }
  void expectEnd() const { expect(rest.empty()); }

private:
  static void expect(bool condition) {
    if (!condition)
      runtime::fail("the program is malformed; build it again");
  }

  /// Every element takes a byte or more, which bounds what is allocated.
  uint64_t nextSize() {
    auto size = next<uint64_t>();
    expect(size <= rest.size());
    return size;
  }

  template <Scalar T> void read(T &value) {
    expect(rest.size() >= sizeof(T));
    std::memcpy(&value, rest.data(), sizeof(T));
    rest.remove_prefix(sizeof(T));
  }
  void read(bool &value) { value = next<uint8_t>() != 0; }
  void read(SharedBytes &shared) {
    uint64_t size = nextSize();
    shared = {rest.substr(0, size), owner};
    rest.remove_prefix(size);
  }
  template <Record T> void read(T &object) {
    std::apply([this](auto &...field) { (this->read(field), ...); },
               fieldsOf(object));
  }
  template <Sequence T> void read(T &sequence) {
    sequence.resize(nextSize());
    for (auto &element : sequence)
      read(element);
  }
  template <typename T, size_t N> void read(std::array<T, N> &array) {
    for (T &element : array)
      read(element);
  }
  template <typename K, typename V> void read(std::map<K, V> &map) {
    for (uint64_t left = nextSize(); left > 0; --left)
      read(map[next<K>()]);
  }
  template <typename T> void read(std::optional<T> &optional) {
    if (next<bool>())
      optional = next<T>();
  }
  template <typename... Ts> void read(std::variant<Ts...> &variant) {
    auto index = next<uint64_t>();
    expect(index < sizeof...(Ts));
    ((index-- == 0 ? read(variant.template emplace<Ts>()) : void()), ...);
  }

  std::string_view rest;
  std::shared_ptr<const void> owner;
};

} // namespace

std::string serialize(const Program &program) {
  Writer writer;
  writer.write(kFormatVersion);
  writer.write(program);
  return std::move(writer.bytes);
}

Program deserialize(std::string_view bytes, std::shared_ptr<const void> owner) {
  Reader reader(bytes, std::move(owner));
  if (auto version = reader.next<uint32_t>(); version != kFormatVersion)
    runtime::fail("the program has format version ", version,
                  ", but this runtime reads version ", kFormatVersion,
                  "; build it again");
  auto program = reader.next<Program>();
  reader.expectEnd();
  return program;
}

} // namespace oslo::program

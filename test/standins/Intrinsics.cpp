//===- Intrinsics.cpp - NVVM's intrinsics, as the PTX manual has them -----===//

#include "test/standins/Intrinsics.h"

#include "runtime/support/Float16.h"
#include "test/standins/Grid.h"
#include "test/standins/Memory.h"
#include "test/standins/Support.h"

#include <cfenv>
#include <cmath>

namespace oslo::standins {
namespace {

using runtime::BFloat16;
using runtime::Float16;

class Table {
public:
  Table() {
    addRegisters();
    addSynchronization();
    addAsyncCopies();
    addTensorCores();
    addWarpGroups();
    addArithmetic();
  }

  std::map<std::string, Intrinsic, std::less<>> entries;

private:
  void add(const std::string &suffix, std::function<void(const Call &)> run,
           Scope scope = Scope::Thread) {
    std::string name = "llvm.nvvm." + suffix;
    entries[name] = {name, scope, std::move(run)};
  }

  void addRegisters();
  void addSynchronization();
  void addAsyncCopies();
  void addTensorCores();
  void addWarpGroups();
  void addArithmetic();

  template <typename... Floats>
  void addFloat(const std::string &name, const char *type,
                float (*function)(Floats...), int rounding = FE_TONEAREST);
};

//===----------------------------------------------------------------------===//
// Threads
//===----------------------------------------------------------------------===//

void Table::addRegisters() {
  for (int i = 0; i < 3; ++i) {
    auto name = [&](const char *vector) {
      return concat("read.ptx.sreg.", vector, '.', "xyz"[i]);
    };
    add(name("tid"), [i](auto &call) { call.set(call.thread.index[i]); });
    add(name("ctaid"),
        [i](auto &call) { call.set(call.thread.blockIndex[i]); });
    add(name("ntid"),
        [i](auto &call) { call.set(call.thread.launch->block[i]); });
    add(name("nctaid"),
        [i](auto &call) { call.set(call.thread.launch->grid[i]); });
  }
  add("read.ptx.sreg.laneid", [](auto &call) { call.set(call.thread.lane); });
}

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };

/// The arguments are the mask, the value, and PTX's `b` and `c`.
template <Shuffle mode> void shuffle(const Call &call) {
  int lane = call.thread.lane, b = call.get<int>(2) & 31, c = call.get<int>(3);
  int segment = c >> 8 & 31;
  int limit = (lane & segment) | (c & 31 & ~segment);
  int source = mode == Shuffle::Up          ? lane - b
               : mode == Shuffle::Down      ? lane + b
               : mode == Shuffle::Butterfly ? lane ^ b
                                            : (lane & segment) | (b & ~segment);
  bool isValid = mode == Shuffle::Up ? source >= limit : source <= limit;
  const Call *other = (*call.lanes)[isValid ? source : lane];
  // The predicate is for the forms that return one.
  call.set(
      std::array{other ? other->get<uint32_t>(1) : ~0U, uint32_t(isValid)});
}

uint32_t lanesVoting(const Call &call, bool vote) {
  uint32_t mask = 0;
  for (const Call *other : *call.lanes)
    if (other && (other->get<uint8_t>(1) & 1) == vote)
      mask |= 1U << other->thread.lane;
  return mask;
}

void Table::addSynchronization() {
  add("barrier.cta.sync.aligned.all", nullptr, Scope::Block);
  add("bar.warp.sync", [](auto &) {}, Scope::MaskedWarp);
  for (const char *type : {"i32", "f32", "i32p", "f32p"})
    for (auto [mode, run] : {std::pair{"up", &shuffle<Shuffle::Up>},
                             {"down", &shuffle<Shuffle::Down>},
                             {"bfly", &shuffle<Shuffle::Butterfly>},
                             {"idx", &shuffle<Shuffle::Index>}})
      add(concat("shfl.sync.", mode, '.', type), run, Scope::MaskedWarp);
  add(
      "vote.ballot.sync", [](auto &call) { call.set(lanesVoting(call, true)); },
      Scope::MaskedWarp);
  add(
      "vote.any.sync",
      [](auto &call) { call.set(lanesVoting(call, true) != 0); },
      Scope::MaskedWarp);
  add(
      "vote.all.sync",
      [](auto &call) { call.set(lanesVoting(call, false) == 0); },
      Scope::MaskedWarp);
}

//===----------------------------------------------------------------------===//
// Asynchronous copies
//===----------------------------------------------------------------------===//

std::byte *resolveIn(Space space, const Access &access) {
  require(spaceOf(access.address) == space, access.what, " must be in ",
          space == Space::Shared ? "shared" : "device", " memory");
  return resolveInKernel(access.address, access.bytes, access.alignment,
                         access.what);
}

/// The destination holds poison until the thread waits for the copy.
void startCopy(const Call &call, uint32_t bytes, uint32_t sourceBytes) {
  require(sourceBytes <= bytes, "cp.async reads ", sourceBytes,
          " bytes to copy ", bytes);
  AsyncCopy copy{resolveIn(Space::Shared, {call.arguments[0], bytes, bytes,
                                           "the destination of cp.async"}),
                 {},
                 bytes,
                 0};
  if (sourceBytes != 0)
    std::memcpy(copy.data.data(),
                resolveIn(Space::Device, {call.arguments[1], sourceBytes, bytes,
                                          "the source of cp.async"}),
                sourceBytes);
  std::memset(copy.destination, kPoison, bytes);
  call.thread.copies.push_back(copy);
}

void landCopies(Thread &thread, uint32_t minAge) {
  std::erase_if(thread.copies, [&](const AsyncCopy &copy) {
    if (copy.age >= minAge)
      std::memcpy(copy.destination, copy.data.data(), copy.bytes);
    return copy.age >= minAge;
  });
}

void Table::addAsyncCopies() {
  for (auto [cache, size] :
       {std::pair{"ca", 4U}, {"ca", 8}, {"ca", 16}, {"cg", 16}}) {
    std::string name = concat("cp.async.", cache, ".shared.global.", size);
    add(name, [size](const Call &call) { startCopy(call, size, size); });
    add(name + ".s", [size](const Call &call) {
      startCopy(call, size, call.get<uint32_t>(2));
    });
  }
  add("cp.async.commit.group", [](const Call &call) {
    for (AsyncCopy &copy : call.thread.copies)
      ++copy.age;
  });
  add("cp.async.wait.group", [](const Call &call) {
    landCopies(call.thread, call.get<uint32_t>(0) + 1);
  });
  add("cp.async.wait.all",
      [](const Call &call) { landCopies(call.thread, 0); });
}

//===----------------------------------------------------------------------===//
// Tensor cores
//
// Of an 8 x 8 matrix, lane i holds columns 2 (i % 4) and the next of row i / 4.
//===----------------------------------------------------------------------===//

void loadMatrices(const Call &call, uint32_t count, bool transposes) {
  constexpr uint64_t kRowBytes = 16;
  std::array<uint16_t, 8> elements{};
  for (uint32_t i = 0; i < 2 * count; ++i) {
    uint32_t row = call.thread.lane / 4,
             column = call.thread.lane % 4 * 2 + i % 2;
    if (transposes)
      std::swap(row, column);
    uint64_t address = (*call.lanes)[i / 2 * 8 + row]->arguments[0];
    std::byte *data = resolveIn(
        Space::Shared, {address, kRowBytes, kRowBytes, "a row of ldmatrix"});
    std::memcpy(&elements[i], data + 2 * column, 2);
  }
  call.set(elements);
}

/// The arguments are A's quarters (upper left, lower left, upper right, lower
/// right), the transposes of B's upper and lower halves, and four sums.
template <typename Element> void multiplyM16N8K16(const Call &call) {
  auto at = [&](uint32_t argument, uint32_t row, uint32_t column) {
    const Call &holder = *(*call.lanes)[row * 4 + column / 2];
    return float(holder.get<std::array<Element, 2>>(argument)[column % 2]);
  };
  std::array<float, 4> sums;
  for (uint32_t i = 0; i < sums.size(); ++i) {
    uint32_t row = call.thread.lane / 4,
             column = call.thread.lane % 4 * 2 + i % 2;
    sums[i] = call.get<float>(6 + i);
    for (uint32_t k = 0; k < 16; ++k)
      sums[i] +=
          at(i / 2 + k / 8 * 2, row, k % 8) * at(4 + k / 8, column, k % 8);
  }
  call.set(sums);
}

void Table::addTensorCores() {
  for (uint32_t count : {1, 2, 4})
    for (bool transposes : {false, true})
      add(
          concat("ldmatrix.sync.aligned.m8n8.x", count,
                 transposes ? ".trans" : "", ".b16.p3"),
          [=](const Call &call) { loadMatrices(call, count, transposes); },
          Scope::WholeWarp);
  add("mma.m16n8k16.row.col.bf16", multiplyM16N8K16<BFloat16>,
      Scope::WholeWarp);
  add("mma.m16n8k16.row.col.f32.f32", multiplyM16N8K16<Float16>,
      Scope::WholeWarp);
}

//===----------------------------------------------------------------------===//
// Hopper's tensor cores
//
// Each warp yields its 16 rows at once, so waits and fences are not modelled.
//===----------------------------------------------------------------------===//

/// The element that `descriptor` has at `column` of `row`, in rows of 128
/// bytes.
template <typename Element>
float readSwizzled(uint64_t descriptor, uint32_t row, uint32_t column) {
  constexpr uint64_t kField = (1 << 14) - 1, kWideSwizzle = 1;
  require(descriptor >> 62 == kWideSwizzle && (descriptor >> 49 & 7) == 0,
          "only wgmma's 128-byte swizzle, with no base offset, is modelled");
  uint64_t address = 16 * (descriptor & kField) +
                     16 * (descriptor >> 32 & kField) * (row / 8) +
                     128 * uint64_t{row % 8} + sizeof(Element) * column;
  address ^= (address >> 7 & 7) << 4;
  Element element;
  std::memcpy(&element,
              resolveInKernel(addressInSlot(Space::Shared, 0, 0) | address,
                              sizeof(element), sizeof(element),
                              "an operand of wgmma"),
              sizeof(element));
  return float(element);
}

/// The arguments are A as four quarters or as a descriptor, B's descriptor,
/// whether to add, with quarters whether B is transposed, and 32 sums.
template <typename Element, bool hasQuarters>
void multiplyM64N64K16(const Call &call) {
  constexpr uint32_t kB = hasQuarters ? 4 : 1, kSums = hasQuarters ? 7 : 3;
  uint32_t lane = call.thread.lane, warp = call.thread.index[0] / kWarpSize % 4;
  bool adds = call.get<int>(kB + 1);
  bool transposes = hasQuarters && call.get<int>(kB + 2);
  std::array<std::array<float, 16>, 2> a;
  for (uint32_t half = 0; half < 2; ++half)
    for (uint32_t k = 0; k < 16; ++k) {
      const Call &holder = *(*call.lanes)[lane / 4 * 4 + k % 8 / 2];
      a[half][k] =
          hasQuarters
              ? float(
                    holder.get<std::array<Element, 2>>(half + k / 8 * 2)[k % 2])
              : readSwizzled<Element>(call.arguments[0],
                                      16 * warp + 8 * half + lane / 4, k);
    }
  std::array<float, 32> sums;
  for (uint32_t i = 0; i < sums.size(); ++i)
    sums[i] = adds ? call.get<float>(kSums + i) : 0;
  for (uint32_t j = 0; j < 16; ++j)
    for (uint32_t k = 0; k < 16; ++k) {
      uint32_t n = j / 2 * 8 + lane % 4 * 2 + j % 2;
      float b = readSwizzled<Element>(call.arguments[kB], transposes ? k : n,
                                      transposes ? n : k);
      for (uint32_t half = 0; half < 2; ++half)
        sums[j / 2 * 4 + 2 * half + j % 2] += a[half][k] * b;
    }
  call.set(sums);
}

void Table::addWarpGroups() {
  std::string sums = "$0";
  for (int i = 1; i < 32; ++i)
    sums += concat(", $", i);
  auto addProduct = [&](const char *type, bool hasQuarters, auto run) {
    entries[concat("wgmma.mma_async.sync.aligned.m64n64k16.f32.", type, '.',
                   type, " {", sums, "}, ",
                   hasQuarters ? "{$32, $33, $34, $35}, $36, $37, 1, 1, $38;"
                               : "$32, $33, $34, 1, 1, 0, 0;")] = {
        concat("wgmma.", type, hasQuarters ? ".registers" : ".shared"),
        Scope::WholeWarp, run};
  };
  addProduct("bf16", true, multiplyM64N64K16<BFloat16, true>);
  addProduct("bf16", false, multiplyM64N64K16<BFloat16, false>);
  addProduct("f16", true, multiplyM64N64K16<Float16, true>);
  addProduct("f16", false, multiplyM64N64K16<Float16, false>);
  for (const char *text :
       {"wgmma.fence.sync.aligned;", "wgmma.commit_group.sync.aligned;",
        "wgmma.wait_group.sync.aligned $0;", "fence.proxy.async.shared::cta;"})
    entries[text] = {"wgmma.order", Scope::Thread, [](const Call &) {}};
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

/// Adds `name.type`, and `name.ftz.type`, which flushes subnormals to zero.
template <typename... Floats>
void Table::addFloat(const std::string &name, const char *type,
                     float (*function)(Floats...), int rounding) {
  for (bool flushes : {false, true})
    add(concat(name, flushes ? ".ftz" : "", type), [=](const Call &call) {
      auto flush = [&](float x) {
        return flushes && std::fpclassify(x) == FP_SUBNORMAL
                   ? std::copysign(0.0F, x)
                   : x;
      };
      size_t next = 0;
      std::tuple<Floats...> operands{flush(call.get<Floats>(next++))...};
      std::fesetround(rounding);
      float result = std::apply(function, operands);
      std::fesetround(FE_TONEAREST);
      call.set(flush(result));
    });
}

template <typename Element> void pack(const Call &call) {
  call.set(
      std::array{Element(call.get<float>(1)), Element(call.get<float>(0))});
}

void Table::addArithmetic() {
  auto divide = +[](float a, float b) { return a / b; };
  auto invert = +[](float x) { return 1 / x; };
  for (auto [mode, rounding] : {std::pair{".rn", FE_TONEAREST},
                                {".rz", FE_TOWARDZERO},
                                {".rm", FE_DOWNWARD},
                                {".rp", FE_UPWARD}}) {
    addFloat(
        concat("add", mode), ".f", +[](float a, float b) { return a + b; },
        rounding);
    addFloat(
        concat("mul", mode), ".f", +[](float a, float b) { return a * b; },
        rounding);
    addFloat(concat("fma", mode), ".f", fmaf, rounding);
    addFloat(concat("div", mode), ".f", divide, rounding);
    addFloat(concat("rcp", mode), ".f", invert, rounding);
    addFloat(concat("sqrt", mode), ".f", sqrtf, rounding);
  }
  // The host's results lie well within the errors that PTX allows these.
  addFloat("ex2.approx", ".f32", exp2f);
  addFloat("lg2.approx", ".f", log2f);
  addFloat("sin.approx", ".f", sinf);
  addFloat("cos.approx", ".f", cosf);
  addFloat("div.approx", ".f", divide);
  addFloat("div.full", "", divide);
  addFloat("rcp.approx", ".f", invert);
  addFloat("sqrt.approx", ".f", sqrtf);
  addFloat("rsqrt.approx", ".f", +[](float x) { return 1 / std::sqrt(x); });

  addFloat("sqrt", ".f", sqrtf);
  addFloat("round", ".f", nearbyintf);
  addFloat("fabs", ".f32", fabsf);
  addFloat(
      "saturate", ".f",
      +[](float x) { return std::fmin(std::fmax(x, 0.0F), 1.0F); });
  add("f2i.rn", [](const Call &call) {
    double x = std::nearbyint(call.get<float>(0));
    call.set(int32_t(
        std::isnan(x) ? 0 : std::clamp<double>(x, INT32_MIN, INT32_MAX)));
  });
  add("ff2bf16x2.rn", pack<BFloat16>);
  add("ff2f16x2.rn", pack<Float16>);

  // libdevice writes these as inline assembly.
  entries["rcp.approx.ftz.f32 $0,$1;"] =
      entries.at("llvm.nvvm.rcp.approx.ftz.f");
  entries["{\n\tmad.lo.cc.u32   $0, $2, $3, $4;"
          "\n\tmadc.hi.u32     $1, $2, $3,  0;\n\t}"] = {
      "mad.wide.u32", Scope::Thread, [](const Call &call) {
        call.set(uint64_t{call.get<uint32_t>(0)} * call.get<uint32_t>(1) +
                 call.get<uint32_t>(2));
      }};
}

} // namespace

const Intrinsic *findIntrinsic(std::string_view name) {
  static const Table table;
  auto found = table.entries.find(name);
  return found == table.entries.end() ? nullptr : &found->second;
}

} // namespace oslo::standins

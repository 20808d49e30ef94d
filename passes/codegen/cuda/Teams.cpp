//===- Teams.cpp - How threads share a kernel's elements ------------------===//

#include "passes/codegen/cuda/Teams.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace oslo;
using namespace oslo::codegen;

using llvm::divideCeil;

/// 128 bits of bf16.
constexpr int64_t kMaxWidth = 8;
constexpr int64_t kBlockSize = 128;

/// The order of a sum follows from this, so it depends on the length alone.
static Teams chooseForRows(const Space &space) {
  constexpr int64_t kMaxWarpColumns = 1024, kMaxTeam = 512;
  constexpr int64_t kThreadColumns = 16, kMaxThreadColumns = 32;
  constexpr int64_t kMaxRoundSteps = 8;
  Teams teams{.count = space.getGroups(), .blockSize = kBlockSize};
  teams.width = std::gcd(space.columns, kMaxWidth);
  int64_t vectors = space.columns / teams.width;
  if (space.columns <= kMaxWarpColumns) {
    teams.size = std::min<int64_t>(llvm::PowerOf2Ceil(vectors), kWarpSize);
  } else {
    teams.size = teams.blockSize = std::min<int64_t>(
        llvm::alignTo(divideCeil(space.columns, kThreadColumns), kWarpSize),
        kMaxTeam);
  }
  teams.steps = divideCeil(vectors, teams.size);
  // The sums of columns need every step's registers.
  if (teams.steps * teams.width > kMaxThreadColumns && !space.reducesColumns) {
    teams.steps = std::min(kMaxThreadColumns / teams.width, kMaxRoundSteps);
    teams.rounds = divideCeil(vectors, teams.size * teams.steps);
  }
  return teams;
}

/// As wide as gives 128-bit accesses to the widest of the large buffers.
static int64_t chooseWidth(const Kernel &kernel, int64_t size,
                           int64_t columns) {
  bool isWide = llvm::any_of(kernel.buffers, [&](Value tensor) {
    return getNumElements(tensor) >= size &&
           getTensorType(tensor).getElementTypeBitWidth() == 32;
  });
  return std::gcd(columns, isWide ? kMaxWidth / 2 : kMaxWidth);
}

static Teams chooseForElements(const Kernel &kernel) {
  const Space &space = kernel.space;
  Teams teams{.count = space.getGroups(), .blockSize = kBlockSize};
  teams.width = chooseWidth(kernel, space.size, space.columns);
  int64_t vectors = space.columns / teams.width;
  // Several narrow loads must be in flight to fill the memory's bandwidth.
  if (teams.width < kMaxWidth / 2)
    teams.steps =
        std::clamp<int64_t>(vectors / kWarpSize, 1, kMaxWidth / teams.width);
  teams.size = divideCeil(vectors, teams.steps);
  return teams;
}

static Teams chooseForScatter(const Kernel &kernel) {
  // Every warp reads all positions, so more would only repeat that work.
  constexpr int64_t kMaxWarps = 8192;
  ScatterAddOp op = kernel.scatter;
  auto [outer, updates, inner] = getUpdateSections(op);
  Teams teams{.size = kWarpSize, .blockSize = kBlockSize};
  teams.width = chooseWidth(kernel, getNumElements(op), inner);
  teams.tiles = divideCeil(inner / teams.width, kWarpSize);
  teams.owners = llvm::bit_floor<uint64_t>(std::clamp<int64_t>(
      kMaxWarps / (outer * teams.tiles), 1,
      std::min(updates, op.getType().getDimSize(op.getDim()))));
  teams.count = outer * teams.owners * teams.tiles;
  return teams;
}

Teams Teams::choose(const Kernel &kernel) {
  if (kernel.scatter)
    return chooseForScatter(kernel);
  return kernel.space.reducesRows ? chooseForRows(kernel.space)
                                  : chooseForElements(kernel);
}

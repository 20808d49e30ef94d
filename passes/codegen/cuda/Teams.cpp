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

/// The order of a sum follows from this, so it depends on the length alone.
static Teams chooseForRows(const Space &space) {
  constexpr int64_t kMaxTeam = 512;
  constexpr int64_t kThreadColumns = 16, kMaxThreadColumns = 32;
  constexpr int64_t kMaxRoundSteps = 8;
  Teams teams{.count = space.getGroups()};
  teams.width = std::gcd(space.columns, kMaxWidth);
  int64_t vectors = space.columns / teams.width;
  if (space.columns <= kMaxWarpColumns) {
    teams.size = std::min<int64_t>(llvm::PowerOf2Ceil(vectors), kWarpSize);
  } else {
    teams.isBlock = true;
    teams.size = std::min<int64_t>(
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
static int64_t chooseWidth(const Part &part, int64_t size, int64_t columns) {
  bool isWide = llvm::any_of(part.buffers, [&](Value tensor) {
    return getNumElements(tensor) >= size &&
           getTensorType(tensor).getElementTypeBitWidth() == 32;
  });
  return std::gcd(columns, isWide ? kMaxWidth / 2 : kMaxWidth);
}

static Teams chooseForElements(const Part &part) {
  const Space &space = part.space;
  Teams teams{.count = space.getGroups()};
  teams.width = chooseWidth(part, space.size, space.columns);
  int64_t vectors = space.columns / teams.width;
  // Several narrow loads must be in flight to fill the memory's bandwidth.
  if (teams.width < kMaxWidth / 2)
    teams.steps =
        std::clamp<int64_t>(vectors / kWarpSize, 1, kMaxWidth / teams.width);
  teams.size = divideCeil(vectors, teams.steps);
  return teams;
}

static Teams chooseForScatter(const Part &part) {
  // Every warp reads all positions, so more would only repeat that work.
  constexpr int64_t kMaxWarps = 8192;
  ScatterOp op = part.scatter;
  auto [outer, updates, inner] = getUpdateSections(op);
  int64_t rows = getTableSections(op).extent;
  Teams teams{.size = kWarpSize};
  teams.width = chooseWidth(part, outer * rows * inner, inner);
  teams.tiles = divideCeil(inner / teams.width, kWarpSize);
  teams.owners = llvm::bit_floor<uint64_t>(std::clamp<int64_t>(
      kMaxWarps / (outer * teams.tiles), 1, std::min(updates, rows)));
  teams.count = outer * teams.owners * teams.tiles;
  return teams;
}

Teams Teams::choose(const Part &part) {
  if (part.scatter)
    return chooseForScatter(part);
  return part.space.reducesRows ? chooseForRows(part.space)
                                : chooseForElements(part);
}

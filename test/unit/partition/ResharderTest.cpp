//===- ResharderTest.cpp - Every layout into every other ------------------===//
//
// After https://github.com/openxla/xla/issues/40034, where resharding a partial
// sum to a layout that is part split and part replicated seemed to lose an
// all-reduce. The resharder's ops are interpreted here, on all ranks at once.
//
//===----------------------------------------------------------------------===//

#include "passes/partition/Resharder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace oslo;

namespace {
constexpr std::array<int64_t, 2> kShape = {5, 7};
constexpr AxisSet kDp = axisBit(Axis::Data), kTp = axisBit(Axis::Tensor);

using Point = std::array<int64_t, 2>;
struct Rank {
  int64_t dp = 0, tp = 0;
};

/// Works out one element of one rank at a time, back to the block's argument.
class Interpreter {
public:
  using Input = llvm::function_ref<double(Rank, Point)>;

  Interpreter(MeshAttr mesh, Input input) : mesh(mesh), input(input) {}

  int64_t getIndex(Rank rank, AxisSet axes) const {
    return (axes & kDp ? rank.dp : 0) * mesh.getSize(axes & kTp) +
           (axes & kTp ? rank.tp : 0);
  }

  /// The ranks that differ from `rank` only along `axes`, in order.
  SmallVector<Rank> getGroup(Rank rank, AxisSet axes) const {
    SmallVector<Rank> group;
    for (int64_t dp = 0; dp < mesh.getSize(axes & kDp); ++dp)
      for (int64_t tp = 0; tp < mesh.getSize(axes & kTp); ++tp)
        group.push_back({axes & kDp ? dp : rank.dp, axes & kTp ? tp : rank.tp});
    return group;
  }

  double read(Value value, Rank rank, Point at) const {
    if (isa<BlockArgument>(value))
      return input(rank, at);
    return TypeSwitch<Operation *, double>(value.getDefiningOp())
        .Case([&](IotaOp) { return double(at[0]); })
        .Case([&](MapOp op) { return compute(op.getYielded(), rank, at); })
        .Case([&](CollectiveOp op) { return combine(op, rank, at); })
        .Case([&](SliceOp op) {
          at[op.getDim()] += op.getStart();
          return read(op.getInput(), rank, at);
        })
        .Case([&](PadOp op) {
          at[op.getDim()] -= op.getStart();
          return readOrZero(op.getInput(), rank, at);
        })
        .Case([&](GatherOp op) {
          int64_t &position = at[op.getDim()];
          position = int64_t(read(op.getPositions(), rank, {position, 0}));
          return readOrZero(op.getTable(), rank, at);
        });
  }

private:
  double readOrZero(Value value, Rank rank, Point at) const {
    ArrayRef<int64_t> shape = getTensorType(value).getShape();
    return at[0] < shape[0] && at[1] < shape[1] ? read(value, rank, at) : 0;
  }

  double combine(CollectiveOp op, Rank rank, Point at) const {
    AxisSet axes = op.getAxes().getValue();
    SmallVector<Rank> group = getGroup(rank, axes);
    int64_t &position = at[op.getDim()];
    int64_t extent = getTensorType(op.getInput()).getDimSize(op.getDim());
    if (op.getKind() == Collective::AllGather) {
      Rank owner = group[position / extent];
      position %= extent;
      return read(op.getInput(), owner, at);
    }
    if (op.getKind() == Collective::ReduceScatter)
      position += getIndex(rank, axes) * extent / std::ssize(group);
    double result = read(op.getInput(), group.front(), at);
    for (Rank other : llvm::drop_begin(group)) {
      double term = read(op.getInput(), other, at);
      result = op.getReduction() == Reduction::Max ? std::max(result, term)
                                                   : result + term;
    }
    return result;
  }

  double compute(Value scalar, Rank rank, Point at) const {
    if (auto argument = dyn_cast<BlockArgument>(scalar)) {
      Operation *map = argument.getOwner()->getParentOp();
      return read(map->getOperand(argument.getArgNumber()), rank, at);
    }
    Operation *op = scalar.getDefiningOp();
    SmallVector<double> x;
    for (Value operand : op->getOperands())
      x.push_back(compute(operand, rank, at));
    return TypeSwitch<Operation *, double>(op)
        .Case([&](arith::AddIOp) { return x[0] + x[1]; })
        .Case([&](arith::MulIOp) { return x[0] * x[1]; })
        .Case([&](arith::SelectOp) { return x[0] != 0 ? x[1] : x[2]; })
        .Case([&](arith::CmpIOp compare) {
          EXPECT_EQ(compare.getPredicate(), arith::CmpIPredicate::eq);
          return double(x[0] == x[1]);
        })
        .Case([&](arith::ConstantOp constant) {
          if (auto integer = dyn_cast<IntegerAttr>(constant.getValue()))
            return double(integer.getInt());
          return cast<FloatAttr>(constant.getValue()).getValueAsDouble();
        })
        .Case([&](SettingOp setting) {
          return double(getIndex(rank, axisBit(Axis(setting.getKind()))));
        });
  }

  MeshAttr mesh;
  Input input;
};

/// Each of two axes replicates, splits either dimension, or holds terms of a
/// sum; or all that split nothing hold terms of a maximum.
SmallVector<LayoutAttr> listLayouts(MLIRContext *context, bool withMax) {
  SmallVector<LayoutAttr> layouts;
  for (int dpRole = 0; dpRole < 4; ++dpRole) {
    for (int tpRole = 0; tpRole < 4; ++tpRole) {
      std::array<AxisSet, 4> roles = {};
      roles[dpRole] |= kDp;
      roles[tpRole] |= kTp;
      ArrayRef<AxisSet> splits = ArrayRef(roles).take_front(2);
      layouts.push_back(LayoutAttr::get(context, splits, roles[2], 0));
      if (withMax && roles[2])
        layouts.push_back(LayoutAttr::get(context, splits, 0, roles[2]));
    }
  }
  return layouts;
}

void expectSameTensor(MeshAttr mesh, LayoutAttr from, LayoutAttr to) {
  MLIRContext *context = mesh.getContext();
  auto global = RankedTensorType::get(kShape, Float32Type::get(context));
  Block block;
  TensorBuilder b(UnknownLoc::get(context), context);
  b.setInsertionPointToEnd(&block);
  Value source = block.addArgument(from.getLocalType(global, mesh), b.getLoc());
  FailureOr<Value> result =
      Resharder(b, mesh).reshard({source, from}, kShape, to);
  ASSERT_TRUE(succeeded(result));
  ASSERT_EQ(result->getType(), to.getLocalType(global, mesh));

  Interpreter ranks(mesh, nullptr);
  auto getStart = [&](LayoutAttr layout, Rank rank, int dim) {
    AxisSet axes = layout.getSplits()[dim];
    return ranks.getIndex(rank, axes) * mesh.getShardExtent(kShape[dim], axes);
  };
  // Whole numbers, which differ between the terms. Padding is NaN.
  AxisSet terms = from.getPartialSum() | from.getPartialMax();
  auto getTerm = [&](Rank rank, int64_t row, int64_t column) {
    if (row >= kShape[0] || column >= kShape[1])
      return std::nan("");
    std::minstd_rand random(ranks.getIndex(rank, terms) * 100 + row * 10 +
                            column + 1);
    return double(1 + random() % 1000);
  };
  auto input = [&](Rank rank, Point at) {
    return getTerm(rank, at[0] + getStart(from, rank, 0),
                   at[1] + getStart(from, rank, 1));
  };
  Interpreter interpreter(mesh, input);

  ArrayRef<int64_t> local = getTensorType(*result).getShape();
  for (Rank rank : ranks.getGroup({}, kDp | kTp)) {
    for (int64_t element = 0; element < local[0] * local[1]; ++element) {
      Point at = {element / local[1], element % local[1]};
      int64_t row = at[0] + getStart(to, rank, 0);
      int64_t column = at[1] + getStart(to, rank, 1);
      if (row >= kShape[0] || column >= kShape[1])
        continue;
      double wanted = 0;
      for (Rank other : ranks.getGroup(rank, terms)) {
        double term = getTerm(other, row, column);
        wanted = from.getPartialMax() ? std::max(wanted, term) : wanted + term;
      }
      double found = 0;
      for (Rank other : ranks.getGroup(rank, to.getPartialSum()))
        found += interpreter.read(*result, other, at);
      ASSERT_EQ(found, wanted) << "at " << row << ", " << column;
    }
  }
}
} // namespace

TEST(Resharder, KeepsEveryElementBetweenAnyTwoLayouts) {
  MLIRContext context;
  context.loadDialect<OsloDialect>();
  for (int64_t tp : {2, 3}) {
    auto mesh = MeshAttr::get(&context, {{Axis::Data, 2}, {Axis::Tensor, tp}},
                              /*microbatch=*/1);
    for (LayoutAttr from : listLayouts(&context, /*withMax=*/true)) {
      for (LayoutAttr to : listLayouts(&context, /*withMax=*/false)) {
        SCOPED_TRACE(llvm::formatv("{0} to {1} on {2}", from, to, mesh).str());
        expectSameTensor(mesh, from, to);
      }
    }
  }
}

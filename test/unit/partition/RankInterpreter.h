//===- RankInterpreter.h - The resharder's ops on all ranks -----*- C++ -*-===//

#ifndef OSLO_TEST_UNIT_PARTITION_RANKINTERPRETER_H
#define OSLO_TEST_UNIT_PARTITION_RANKINTERPRETER_H

#include "dialects/oslo/OsloOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

#include <gtest/gtest.h>

namespace oslo {

/// A coordinate along each axis.
using Rank = std::array<int64_t, kNumAxes>;
using Point = llvm::SmallVector<int64_t, 4>;

inline int64_t getIndex(MeshAttr mesh, const Rank &rank, AxisSet axes) {
  int64_t index = 0;
  for (Axis axis : listAxes(axes))
    index = index * mesh.getSize(axis) + rank[unsigned(axis)];
  return index;
}

/// The ranks that differ from `rank` only along `axes`, in order.
inline std::vector<Rank> getGroup(MeshAttr mesh, const Rank &rank,
                                  AxisSet axes) {
  std::vector<Rank> group{rank};
  for (Axis axis : listAxes(axes))
    for (Rank member : std::exchange(group, {}))
      for (int64_t &at = member[unsigned(axis)] = 0; at < mesh.getSize(axis);
           ++at)
        group.push_back(member);
  return group;
}

/// Works out one element of one rank at a time, back to the block's argument.
class RankInterpreter {
public:
  using Input = llvm::function_ref<double(const Rank &, Point)>;

  RankInterpreter(MeshAttr mesh, Input input) : mesh(mesh), input(input) {}

  double read(mlir::Value value, const Rank &rank, Point at) const {
    if (mlir::isa<mlir::BlockArgument>(value))
      return input(rank, at);
    return llvm::TypeSwitch<mlir::Operation *, double>(value.getDefiningOp())
        .Case([&](IotaOp) { return double(at[0]); })
        .Case([&](MapOp op) { return compute(op.getYielded(), rank, at); })
        .Case([&](CollectiveOp op) { return exchange(op, rank, at); })
        .Case([&](ReshapeOp op) {
          return read(op.getInput(), rank, undoReshape(op, at));
        })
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
          position = int64_t(read(op.getPositions(), rank, {position}));
          return readOrZero(op.getTable(), rank, at);
        });
  }

private:
  static Point undoReshape(ReshapeOp op, const Point &at) {
    int64_t element = 0;
    for (auto [position, extent] : llvm::zip_equal(at, op.getType().getShape()))
      element = element * extent + position;
    Point before(getTensorType(op.getInput()).getShape());
    for (int64_t &position : llvm::reverse(before))
      position = std::exchange(element, element / position) % position;
    return before;
  }

  double readOrZero(mlir::Value value, const Rank &rank, Point at) const {
    return llvm::equal(at, getTensorType(value).getShape(), std::less())
               ? read(value, rank, at)
               : 0;
  }

  double exchange(CollectiveOp op, const Rank &rank, Point at) const {
    AxisSet axes = op.getAxes().getValue();
    std::vector<Rank> group = getGroup(mesh, rank, axes);
    int64_t own = getIndex(mesh, rank, axes);
    int64_t &position = at[op.getDim()];
    int64_t extent = getTensorType(op.getInput()).getDimSize(op.getDim());
    if (op.getKind() == Collective::Permute)
      return read(op.getInput(), group[(*op.getSources())[own]], at);
    if (op.getKind() == Collective::AllToAll) {
      const Rank &sender = group[std::exchange(at[0], own)];
      return read(op.getInput(), sender, at);
    }
    if (op.getKind() == Collective::AllGather) {
      const Rank &owner = group[position / extent];
      position %= extent;
      return read(op.getInput(), owner, at);
    }
    if (op.getKind() == Collective::ReduceScatter)
      position += own * extent / std::ssize(group);
    double result = read(op.getInput(), group.front(), at);
    for (const Rank &other : llvm::drop_begin(group)) {
      double term = read(op.getInput(), other, at);
      result = op.getReduction() == Reduction::Max ? std::max(result, term)
                                                   : result + term;
    }
    return result;
  }

  double readOperand(mlir::BlockArgument argument, const Rank &rank,
                     const Point &at) const {
    auto map = mlir::cast<MapOp>(argument.getOwner()->getParentOp());
    Indices indices = map.getParsedIndices();
    Point own;
    for (char index : indices.operands[argument.getArgNumber()])
      own.push_back(at[indices.result.find(index)]);
    return read(map->getOperand(argument.getArgNumber()), rank, own);
  }

  double compute(mlir::Value scalar, const Rank &rank, const Point &at) const {
    namespace arith = mlir::arith;
    if (auto argument = mlir::dyn_cast<mlir::BlockArgument>(scalar))
      return readOperand(argument, rank, at);
    mlir::Operation *op = scalar.getDefiningOp();
    llvm::SmallVector<double> x;
    for (mlir::Value operand : op->getOperands())
      x.push_back(compute(operand, rank, at));
    return llvm::TypeSwitch<mlir::Operation *, double>(op)
        .Case([&](arith::AddIOp) { return x[0] + x[1]; })
        .Case([&](arith::MulIOp) { return x[0] * x[1]; })
        .Case([&](arith::SelectOp) { return x[0] != 0 ? x[1] : x[2]; })
        .Case([&](arith::CmpIOp compare) {
          EXPECT_EQ(compare.getPredicate(), arith::CmpIPredicate::eq);
          return double(x[0] == x[1]);
        })
        .Case([&](arith::ConstantOp constant) {
          mlir::Attribute value = constant.getValue();
          if (auto integer = mlir::dyn_cast<mlir::IntegerAttr>(value))
            return double(integer.getInt());
          return mlir::cast<mlir::FloatAttr>(value).getValueAsDouble();
        })
        .Case([&](SettingOp setting) {
          return double(rank[unsigned(setting.getKind())]);
        });
  }

  MeshAttr mesh;
  Input input;
};

} // namespace oslo

#endif // OSLO_TEST_UNIT_PARTITION_RANKINTERPRETER_H

//===- RecurrentOps.cpp - LSTM, GRU and plain recurrence, unrolled --------===//

#include "tools/import/arrays/Formulas.h"
#include "tools/import/torch/Layers.h"
#include "tools/import/torch/Ops.h"

using namespace mlir;
using namespace oslo;
using namespace oslo::formula;
using namespace oslo::torch;

namespace {
/// The hidden state, and for an LSTM the cell's.
using Carry = SmallVector<Value, 2>;
} // namespace

/// Takes the products of the input and of the hidden state with their weights.
static Carry advance(Call &call, Value fromInput, Value fromHidden,
                     const Carry &carry) {
  ArrayBuilder &b = call.b;
  int64_t width = b.extent(carry.front(), -1);
  auto part = [&](Value gates, int64_t index) {
    return b.toFloat(b.slice(gates, -1, index * width, width));
  };
  auto activated = [&](int64_t index, Scalar (*activation)(Scalar)) {
    return b.binary(part(fromInput, index), part(fromHidden, index),
                    [&](Scalar x, Scalar h) { return activation(x + h); });
  };
  if (call.getOp().starts_with("rnn"))
    return {activated(0, call.getOp().contains("relu") ? relu : formula::tanh)};
  if (call.getOp().starts_with("gru"))
    return {b.elementwise({activated(0, sigmoid), activated(1, sigmoid),
                           part(fromInput, 2), part(fromHidden, 2),
                           b.toFloat(carry.front())},
                          [](ScalarBuilder &s) {
                            Scalar proposal = tanh(s[2] + s[0] * s[3]);
                            return proposal + s[1] * (s[4] - proposal);
                          })};
  Value cell =
      b.plus(b.times(activated(1, sigmoid), carry.back()),
             b.times(activated(0, sigmoid), activated(2, formula::tanh)));
  return {b.times(activated(3, sigmoid), b.unary(cell, formula::tanh)), cell};
}

static Results cell(Call &call) {
  Carry carry(call.tensors("hx"));
  if (!call.b.require(!carry.empty(), "has no state"))
    return {};
  auto project = [&](Value input, StringRef weight, StringRef bias) {
    return buildLinear(call.b, input, call.tensor(weight),
                       call.optionalTensor(bias));
  };
  Value fromInput = project(call.self(), "w_ih", "b_ih");
  return Results(
      advance(call, fromInput, project(carry[0], "w_hh", "b_hh"), carry));
}

/// Runs one direction of one layer over [batch, time, features]. `weights` are
/// those of the input and of the hidden state, and then any biases.
static Value scan(Call &call, Value input, Carry &carry,
                  ArrayRef<Value> weights, bool isBackward) {
  ArrayBuilder &b = call.b;
  auto project = [&](Value operand, size_t index) {
    return buildLinear(b, operand, weights[index],
                       weights.size() > 2 ? weights[index + 2] : Value());
  };
  Value fromInputs = project(input, 0);
  int64_t steps = b.extent(input, 1);
  SmallVector<Value> outputs;
  for (int64_t step = 0; step < steps && !b.hasComplaint(); ++step) {
    Value fromInput =
        b.pick(fromInputs, 1, isBackward ? steps - 1 - step : step);
    carry = advance(call, fromInput, project(carry.front(), 1), carry);
    outputs.push_back(b.unsqueeze(carry.front(), 1));
  }
  if (isBackward)
    std::ranges::reverse(outputs);
  return b.concat(outputs, 1);
}

static Results recur(Call &call) {
  constexpr int64_t kMaxSteps = 4096;
  ArrayBuilder &b = call.b;
  int64_t batchDim = call.flag("batch_first") ? 0 : 1;
  Value sequence = b.moveDim(call.self(), batchDim, 0);
  SmallVector<Value> weights = call.tensors("params"),
                     first = call.tensors("hx");
  int64_t layers = call.integer("num_layers");
  int64_t directions = call.flag("bidirectional") ? 2 : 1;
  int64_t perScan = call.flag("has_biases") ? 4 : 2;
  b.require(b.extent(sequence, 1) <= kMaxSteps,
            "would be unrolled over {0} steps, wanted at most {1}",
            b.extent(sequence, 1), kMaxSteps);
  if (!b.require(std::ssize(weights) == layers * directions * perScan &&
                     !first.empty(),
                 "is not supported with proj_size"))
    return {};

  SmallVector<SmallVector<Value>> last(first.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && call.flag("train"))
      sequence = buildDropout(call, sequence, call.number("dropout"));
    SmallVector<Value> halves;
    for (int64_t direction = 0; direction < directions; ++direction) {
      int64_t index = layer * directions + direction;
      Carry carry;
      for (Value states : first)
        carry.push_back(b.pick(states, 0, index));
      halves.push_back(scan(call, sequence, carry,
                            ArrayRef(weights).slice(index * perScan, perScan),
                            direction == 1));
      for (auto [states, state] : llvm::zip(last, carry))
        states.push_back(b.unsqueeze(state, 0));
    }
    sequence = b.concat(halves, -1);
  }
  Results results = b.moveDim(sequence, 0, batchDim);
  for (ArrayRef<Value> states : last)
    results.push_back(b.concat(states, 0));
  return results;
}

void oslo::torch::addRecurrentOps(Table &table) {
  table.add("lstm.input gru.input rnn_tanh.input rnn_relu.input", recur);
  table.add("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", cell);
}

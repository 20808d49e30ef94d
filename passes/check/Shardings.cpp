//===- Shardings.cpp - No partial sum is used as a value ------------------===//
//
// Runs the program on `Contents` in place of numbers, with one rank standing
// for its stage. A routine runs once for each distinct state of its arguments.
// The step runs twice: the second starts as every later one does.
//
// Races and waits are ruled out by now, so an op may end as soon as it starts.
//
//===----------------------------------------------------------------------===//

#include "passes/check/Bindings.h"
#include "passes/check/Check.h"
#include "passes/check/Launches.h"
#include "passes/check/Work.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/TypeSwitch.h"

#include <deque>

using namespace mlir;
using namespace oslo;

namespace {
/// Of each argument.
using Arguments = SmallVector<Pieces, 0>;

using Group = SmallVector<int64_t>;

/// What all stages share.
struct Job {
  explicit Job(exec::ProgramOp program) : ranks(program), symbols(program) {}

  struct KnownCall {
    Arguments before, changes;
  };

  struct Meeting {
    unsigned index;
    std::map<int64_t, Contents> sourcesByStage;
  };

  Ranks ranks;
  SymbolTable symbols;
  DenseMap<Operation *, std::vector<KnownCall>> knownCalls;
  /// Messages on their way, by sending and receiving stage.
  std::map<std::pair<int64_t, int64_t>, std::deque<Pieces>> messages;
  /// By the stages of a collective over `pp` and its place among theirs in this
  /// step.
  std::map<std::pair<Group, int64_t>, Meeting> meetings;
};

class StageRunner {
public:
  StageRunner(Job &job, exec::StageOp stage, const ParameterStages &parameters);

  void startStep() {
    stack.front().next = stage.getBody()->begin();
    numMeetings.clear();
  }
  /// Runs until the step ends, or an op waits for another stage.
  LogicalResult advance();
  bool hasEnded() { return stack.front().next == stage.getBody()->end(); }
  LogicalResult endStep(SharedResults &shared) {
    return bindings.endStep(frame(), shared);
  }

private:
  struct Activation {
    Block *body;
    Block::iterator next;
    Frame frame;
    Arguments before;
    /// Whether it has met other stages, which its arguments do not tell.
    bool hasMet = false;
  };

  Frame &frame() { return stack.back().frame; }

  LogicalResult run(Operation *op);
  LogicalResult run(exec::LaunchOp op);
  LogicalResult run(exec::MatmulOp op);
  LogicalResult runGrouped(exec::MatmulOp op);
  LogicalResult run(exec::ConvolutionOp op);
  LogicalResult run(exec::AttentionOp op);
  LogicalResult run(exec::CollectiveOp op);
  LogicalResult run(exec::TransferOp op);
  LogicalResult run(exec::CopyOp op);
  LogicalResult run(exec::ZeroOp op);
  template <typename Op> FailureOr<Contents> multiply(Op op);
  template <typename Op>
  LogicalResult writeProduct(Op op, const Contents &product);
  LogicalResult runAmongStages(exec::CollectiveOp op);
  Launch getLaunch(Operation *op, FlatSymbolRefAttr kernel, ValueRange inputs,
                   ValueRange outputs);
  void enter(exec::CallOp op);
  LogicalResult leave();
  void finishCall(const Arguments &changes);

  Job &job;
  exec::StageOp stage;
  StageBindings bindings;
  std::vector<Activation> stack;
  std::map<Group, int64_t> numMeetings;
  /// Whether the next op has sent its part, and waits for the others'.
  bool isWaiting = false;
};
} // namespace

StageRunner::StageRunner(Job &job, exec::StageOp stage,
                         const ParameterStages &parameters)
    : job(job), stage(stage), bindings(stage, job.ranks, parameters) {
  stack.push_back({stage.getBody(), {}, Frame(job.ranks), {}});
  bindings.load(frame());
}

//===----------------------------------------------------------------------===//
// Work
//===----------------------------------------------------------------------===//

Launch StageRunner::getLaunch(Operation *op, FlatSymbolRefAttr kernel,
                              ValueRange inputs, ValueRange outputs) {
  return {op,        job.symbols.lookup<exec::KernelOp>(kernel.getAttr()),
          inputs,    outputs,
          job.ranks, frame()};
}

LogicalResult StageRunner::run(exec::LaunchOp op) {
  return getLaunch(op, op.getKernelAttr(), op.getInputs(), op.getOutputs())
      .run();
}

/// A product's first two operands are its factors, and the third its result.
template <typename Op> FailureOr<Contents> StageRunner::multiply(Op op) {
  FailureOr<Contents> a = frame().read(op, op->getOperand(0));
  FailureOr<Contents> b = failed(a) ? a : frame().read(op, op->getOperand(1));
  return failed(b) ? b : inferProduct(op, job.ranks, *a, *b);
}

template <typename Op>
LogicalResult StageRunner::writeProduct(Op op, const Contents &product) {
  Value result = op->getOperand(2);
  if (!op.getAccumulate())
    return frame().write(op, result, product);
  FailureOr<Contents> sum = frame().read(op, result);
  sum = failed(sum) ? sum : job.ranks.combine(op, *sum, product);
  return failed(sum) ? failure() : frame().write(op, result, *sum);
}

LogicalResult StageRunner::runGrouped(exec::MatmulOp op) {
  SmallVector<Contents> inputs;
  for (Value buffer : {op.getA(), op.getB(), op.getGroups()}) {
    FailureOr<Contents> input = frame().read(op, buffer);
    if (failed(input))
      return failure();
    inputs.push_back(std::move(*input));
  }
  FailureOr<Contents> product =
      inferGroupedProduct(op, job.ranks, inputs[0], inputs[1], inputs[2]);
  return failed(product) ? failure() : writeProduct(op, *product);
}

LogicalResult StageRunner::run(exec::MatmulOp op) {
  if (op.getGroups())
    return runGrouped(op);
  FailureOr<Contents> c = multiply(op);
  if (failed(c))
    return failure();
  if (op.getFallback())
    return getLaunch(op, op.getFallbackAttr(), op->getOperands().drop_front(3),
                     op->getOperands().slice(2, 1))
        .run({*c});
  return writeProduct(op, *c);
}

LogicalResult StageRunner::run(exec::ConvolutionOp op) {
  FailureOr<Contents> product = multiply(op);
  return failed(product) ? failure() : writeProduct(op, *product);
}

LogicalResult StageRunner::run(exec::AttentionOp op) {
  SmallVector<Contents> inputs;
  for (Value buffer : op.getInputs()) {
    FailureOr<Contents> input = frame().read(op, buffer);
    if (failed(input))
      return failure();
    inputs.push_back(std::move(*input));
  }
  return frame().write(op, op.getOutputs(),
                       inferAttention(op, job.ranks, inputs));
}

LogicalResult StageRunner::run(exec::CopyOp op) {
  FailureOr<Pieces> pieces = frame().readPieces(op, op.getSource());
  return failed(pieces) ? failure()
                        : frame().writePieces(op, op.getDestination(), *pieces);
}

LogicalResult StageRunner::run(exec::ZeroOp op) {
  return frame().write(op, op.getBuffer(), job.ranks.getZeros());
}

//===----------------------------------------------------------------------===//
// Communication
//===----------------------------------------------------------------------===//

LogicalResult StageRunner::runAmongStages(exec::CollectiveOp op) {
  auto all = llvm::to_vector(llvm::seq(job.ranks.mesh.getPp()));
  Group group(op.getStages().value_or(all));
  Job::Meeting &meeting =
      job.meetings
          .try_emplace({group, numMeetings[group]},
                       Job::Meeting{unsigned(job.meetings.size()), {}})
          .first->second;
  if (!isWaiting) {
    FailureOr<Contents> source =
        frame().read(op, op.getSource(), /*isFlat=*/true);
    if (failed(source))
      return failure();
    meeting.sourcesByStage[stage.getIndex()] = std::move(*source);
    for (Activation &activation : stack)
      activation.hasMet = true;
  }
  isWaiting = meeting.sourcesByStage.size() < group.size();
  if (isWaiting)
    return success();

  ++numMeetings[group];
  FailureOr<Contents> result = inferCollective(
      op, job.ranks, group,
      llvm::to_vector(llvm::make_second_range(meeting.sourcesByStage)));
  if (failed(result))
    return failure();
  if (!result->isZero)
    result->meetings =
        llvm::SmallBitVector(meeting.index + 1).set(meeting.index);
  return frame().write(op, op.getDestination(), *result);
}

LogicalResult StageRunner::run(exec::CollectiveOp op) {
  if (op.getAxes().getValue() & axisBit(Axis::Pipeline))
    return runAmongStages(op);
  auto infer = [&](const Contents &source) {
    return inferCollective(op, job.ranks, stage.getIndex(), source);
  };
  if (op.getKind() != Collective::AllReduce) {
    FailureOr<Contents> source =
        frame().read(op, op.getSource(), /*isFlat=*/true);
    FailureOr<Contents> result = failed(source) ? source : infer(*source);
    return failed(result) ? failure()
                          : frame().write(op, op.getDestination(), *result);
  }

  // Each tensor of a bucket keeps its own sharding along the other axes.
  FailureOr<Pieces> pieces = frame().readPieces(op, op.getSource());
  if (failed(pieces))
    return failure();
  for (Piece &piece : *pieces) {
    FailureOr<Contents> result = infer(piece.value.contents);
    if (failed(result))
      return failure();
    piece.value.contents = std::move(*result);
  }
  return frame().writePieces(op, op.getDestination(), *pieces);
}

LogicalResult StageRunner::run(exec::TransferOp op) {
  int64_t own = stage.getIndex();
  if (!isWaiting) {
    for (auto [buffer, to] : llvm::zip(op.getSends(), op.getSendStages())) {
      FailureOr<Pieces> pieces = frame().readPieces(op, buffer);
      if (failed(pieces))
        return failure();
      job.messages[{own, to}].push_back(std::move(*pieces));
    }
  }
  ArrayRef<int64_t> senders = op.getReceiveStages();
  isWaiting = llvm::any_of(senders, [&](int64_t from) {
    return std::ssize(job.messages[{from, own}]) < llvm::count(senders, from);
  });
  if (isWaiting)
    return success();

  for (auto [buffer, from] : llvm::zip(op.getReceives(), senders)) {
    std::deque<Pieces> &queue = job.messages[{from, own}];
    for (Piece &piece : queue.front())
      if (!piece.value.contents.isZero)
        piece.value.contents.stages.reset();
    if (failed(frame().writePieces(op, buffer, queue.front())))
      return failure();
    queue.pop_front();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Calls
//===----------------------------------------------------------------------===//

void StageRunner::finishCall(const Arguments &changes) {
  auto call = cast<exec::CallOp>(*stack.back().next++);
  for (auto [buffer, pieces] : llvm::zip_equal(call.getBuffers(), changes))
    frame().set(buffer, pieces);
}

void StageRunner::enter(exec::CallOp op) {
  auto callee =
      job.symbols.lookup<exec::RoutineOp>(op.getCalleeAttr().getAttr());
  Arguments before;
  for (Value buffer : op.getBuffers())
    before.push_back(frame().get(buffer));
  for (const Job::KnownCall &known : job.knownCalls[callee])
    if (known.before == before)
      return finishCall(known.changes);

  Block *body = callee.getBody();
  Frame inner(job.ranks);
  for (auto [argument, pieces] : llvm::zip_equal(body->getArguments(), before))
    inner.set(argument, pieces);
  inner.forgetChanges();
  stack.push_back({body, body->begin(), std::move(inner), std::move(before)});
}

LogicalResult StageRunner::leave() {
  Activation ended = std::move(stack.back());
  stack.pop_back();
  if (failed(ended.frame.endLives(&*stack.back().next)))
    return failure();
  Arguments changes;
  for (Value argument : ended.body->getArguments())
    changes.push_back(ended.frame.getChanges(argument));
  finishCall(changes);
  if (!ended.hasMet)
    job.knownCalls[ended.body->getParentOp()].push_back(
        {std::move(ended.before), std::move(changes)});
  return success();
}

LogicalResult StageRunner::run(Operation *op) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<exec::LaunchOp, exec::MatmulOp, exec::ConvolutionOp,
            exec::AttentionOp, exec::CollectiveOp, exec::TransferOp,
            exec::CopyOp, exec::ZeroOp>([&](auto work) { return run(work); })
      .Case([&](exec::OutputOp output) {
        return checkOutput(output, job.ranks, frame());
      })
      .Case<exec::AllocOp, exec::ViewOp, exec::ParameterOp, exec::TableOp,
            exec::InputOp, exec::MetricsOp, exec::MeanOp, exec::AwaitOp,
            exec::PoisonOp>([](auto) { return success(); })
      .Default([](Operation *other) -> LogicalResult {
        return other->emitOpError() << "has no rule in the checker";
      });
}

LogicalResult StageRunner::advance() {
  while (!hasEnded()) {
    Activation &top = stack.back();
    if (top.next == top.body->end()) {
      if (failed(leave()))
        return failure();
    } else if (auto call = dyn_cast<exec::CallOp>(*top.next)) {
      enter(call);
    } else {
      if (failed(run(&*top.next)))
        return failure();
      if (isWaiting)
        break;
      ++top.next;
    }
  }
  return success();
}

static LogicalResult runStep(Job &job, std::deque<StageRunner> &runners) {
  job.meetings.clear();
  for (StageRunner &runner : runners)
    runner.startStep();
  while (!llvm::all_of(runners, std::mem_fn(&StageRunner::hasEnded)))
    for (StageRunner &runner : runners)
      if (failed(runner.advance()))
        return failure();
  SharedResults shared;
  return success(llvm::all_of(runners, [&](StageRunner &runner) {
    return succeeded(runner.endStep(shared));
  }));
}

LogicalResult oslo::checkShardings(exec::ProgramOp program) {
  Job job(program);
  ParameterStages parameters = findParameterStages(program);
  std::deque<StageRunner> runners;
  for (auto stage : program.getOps<exec::StageOp>())
    runners.emplace_back(job, stage, parameters);
  if (failed(runStep(job, runners)))
    return failure();
  // A second step starts from what the first left.
  return runStep(job, runners);
}

//===- Trainer.cpp - The training loop of one rank ------------------------===//

#include "runtime/train/Trainer.h"

#include "runtime/log/Recorder.h"
#include "runtime/profile/Profiler.h"
#include "runtime/state/Averaged.h"
#include "runtime/state/ParameterTables.h"
#include "runtime/train/Agreement.h"
#include "runtime/train/Announcements.h"
#include "runtime/train/Evaluator.h"
#include "runtime/train/RunFile.h"
#include "runtime/train/Stepper.h"

namespace oslo::runtime {

namespace {

using Reason = Outcome::Reason;

class Trainer {
public:
  Trainer(const Rank &rank, Job &job, Checkpoints &checkpoints,
          RunFile &runFile, int terminalColumns);
  Ending run();

private:
  std::optional<Reason> takeStep();
  StepRecord compute();
  Requests settle(StepRecord &record);
  void checkFinite(const StepRecord &record);
  void validate(StepRecord &record);
  bool judge(StepRecord &record);
  Reason endWithoutData(const FeedFailure &failure);
  Requests ownRequests(const Decision &callback = {}) const;
  bool isFinished() const;
  std::optional<Reason> reasonToEnd(const Requests &requests) const;
  void save(bool isBest);

  const Rank &rank;
  Job &job;
  const FitOptions &options = job.options;
  Checkpoints &checkpoints;
  RunFile &runFile;
  int64_t stepsDone = job.start.stepsDone;
  bool hasData = job.hasData;
  /// The last step whose own weights gave a finite loss in a validation.
  int64_t validatedStep = 0;
  /// Of a validation. It ends the run once the step is logged.
  std::optional<FeedFailure> pendingFailure;
  uint64_t hostBytes = 0;
  LossScaling scaling;
  Steering steering{options.monitor, options.rate, job.totalSteps,
                    job.start.entries};
  Stepper stepper{rank, job};
  std::optional<Evaluator> validator;
  std::optional<Profiler> profiler;
  /// Only the leader has these.
  std::optional<Recorder> recorder;
  std::optional<Callback> callback;
};

} // namespace

Trainer::Trainer(const Rank &rank, Job &job, Checkpoints &checkpoints,
                 RunFile &runFile, int terminalColumns)
    : rank(rank), job(job), checkpoints(checkpoints), runFile(runFile) {
  fillTables(rank, job.groups);
  if (rank.program.scalesLoss)
    scaling.scale = options.optimizer.lossScale;
  scaling.restore(job.start.entries);
  if (job.validation)
    validator.emplace(rank, *job.validation, options.run.seed,
                      kValidationPrefix);
  if (job.profiled.size() > 0)
    profiler.emplace(rank, job.profiled, options.saving.out);
  if (rank.isLeader()) {
    recorder.emplace(options.saving.out, stepsDone, options.run.writesEvents,
                     Progress::Setup{stdout, terminalColumns, job.totalSteps,
                                     options.run.lineEvery,
                                     SampleWork::of(rank.program)});
    if (!options.run.callbacks.empty())
      callback.emplace(options.run.callbacks);
    announceStart(rank.program, job, steering, isFinished());
  }
  // This also keeps the slowest rank's loading out of the first step's time.
  hostBytes = rank.communicator.maxOverRanks(rank.device.hostBytes());
}

Ending Trainer::run() {
  std::optional<Reason> reason = reasonToEnd({});
  try {
    while (!reason)
      reason = takeStep();
  } catch (const FeedFailure &failure) {
    reason = endWithoutData(failure);
  }
  if (recorder)
    recorder->finish();
  if (stepsDone > job.start.stepsDone + 1)
    runFile.noteMemory();

  Outcome outcome = describeEnding(*reason, stepsDone, options);
  if (outcome.isResumable() || checkpoints.isEnabled())
    save(/*isBest=*/false);
  checkpoints.finish();
  if (rank.isLeader())
    announceEnd(job, outcome, steering, scaling);
  if (options.saving.savesModel && !outcome.isInterrupted())
    checkpoints.saveOutput();
  runFile.noteEnd(outcome, steering.best());
  return outcome.isInterrupted() ? Ending::Stopped : Ending::Done;
}

std::optional<Reason> Trainer::takeStep() {
  StepRecord record = compute();
  Requests requests = settle(record);
  bool isBest = judge(record);
  std::string_view line = recorder ? recorder->write(record) : "";
  if (pendingFailure)
    throw FeedFailure(pendingFailure->what());
  // A callback or a validation takes time, so the ranks ask each other again.
  if (!options.run.callbacks.empty() || !record.validation.empty())
    requests = agree(rank.communicator,
                     ownRequests(callback ? callback->ask(line) : Decision{}));
  if (requests.callback.setsRate)
    steering.rate.hold(requests.callback.rate());
  if (isBest || requests.wantsSave || requests.callback.saves)
    save(isBest);
  return reasonToEnd(requests);
}

/// The state is still whole, so it is saved. A signal to a group of processes
/// also ends those that make the data, and that is no failure.
Reason Trainer::endWithoutData(const FeedFailure &failure) {
  if (stepsDone > 0 && agree(rank.communicator, ownRequests()).hasSignal)
    return Reason::Signal;
  if (stepsDone == job.start.stepsDone)
    fail(failure.what());
  if (recorder)
    recorder->finish();
  save(/*isBest=*/false);
  checkpoints.finish();
  fail(failure.what(), "; the run is saved in ",
       RunFolder(options.saving.out).checkpointAt(stepsDone));
}

StepRecord Trainer::compute() {
  bool isProfiled = profiler && job.profiled.contains(stepsDone + 1);
  StepRecord record = stepper.run(stepsDone, steering.rate.at(stepsDone),
                                  scaling, isProfiled && profiler->begin());
  if (isProfiled)
    runFile.noteProfile(profiler->end(record.step));
  checkFinite(record);
  scaling.update(record.isSkipped(), options.optimizer.growthInterval);
  record.goodSteps = scaling.goodSteps;
  record.skippedSteps = scaling.skippedSteps;
  stepsDone = record.step;
  hasData = !record.endsData;
  if (stepsDone == job.start.stepsDone + 1)
    runFile.noteMemory();
  return record;
}

/// Lets an overflow pass while the loss scale can be lowered.
void Trainer::checkFinite(const StepRecord &record) {
  if (std::isfinite(record.loss) &&
      (!record.isSkipped() || scaling.canBackOff()))
    return;
  if (recorder)
    recorder->finish();
  // A save of the step before holds the very weights that failed.
  checkpoints.dropAfter(std::max(record.step - 2, validatedStep));
  std::optional<Checkpoints::Saved> kept = checkpoints.newest();
  std::optional<Steering::Best> best = steering.best();
  Outcome outcome = describeDivergence(record, kept);
  runFile.noteEnd(
      outcome, best && kept && best->step <= kept->step ? best : std::nullopt);
  fail(outcome.message);
}

Requests Trainer::ownRequests(const Decision &callback) const {
  return {.hasSignal = stopRequested(),
          .isOutOfTime = job.age.seconds() >=
                         options.run.secondsAllowed.value_or(INFINITY),
          .wantsSave = checkpoints.isDue(stepsDone),
          .callback = callback};
}

/// Completes the record with what all ranks have measured.
Requests Trainer::settle(StepRecord &record) {
  constexpr double kNanoseconds = 1e9;
  SwapTotals swaps = rank.device.takeSwaps();
  Agreement agreed = agree(
      rank.communicator,
      Agreement{.peakBytes = rank.device.peakBytes(),
                .swappedBytes = swaps.bytes,
                .dataStall = uint64_t(record.dataStall * kNanoseconds),
                .swapStall = uint64_t(swaps.stallSeconds * kNanoseconds),
                .saveStall = uint64_t(checkpoints.takeStall() * kNanoseconds),
                .saveStatus = checkpoints.status(),
                .requests = ownRequests()});
  checkpoints.settle(agreed.saveStatus);
  record.peakBytes = agreed.peakBytes;
  record.hostBytes = hostBytes;
  record.swappedBytes = agreed.swappedBytes;
  record.dataStall = double(agreed.dataStall) / kNanoseconds;
  record.swapStall = double(agreed.swapStall) / kNanoseconds;
  record.saveStall = double(agreed.saveStall) / kNanoseconds;
  return agreed.requests;
}

void Trainer::validate(StepRecord &record) {
  auto measure = [&] {
    try {
      record.validation = validator->run(options.validation.batches);
    } catch (const FeedFailure &failure) {
      pendingFailure = failure;
    }
  };
  if (options.optimizer.validatesAverage)
    withAveragedWeights(rank, measure);
  else
    measure();
  // The next step's record is not to count these.
  rank.device.takeSwaps();
  if (pendingFailure || !validator->hasCounted())
    return;
  if (!std::isfinite(validator->loss()))
    checkpoints.distrust(record.step);
  else if (!options.optimizer.validatesAverage)
    validatedStep = record.step;
}

/// Validates if that is due, and says whether to keep this step as the best.
bool Trainer::judge(StepRecord &record) {
  using Check = Steering::Check;
  bool isRegular = options.validation.isDue(record.step, record.endsEpoch);
  if (validator && (isRegular || isFinished()))
    validate(record);
  if (pendingFailure)
    return steering.observe(record, Check::None);
  return steering.observe(record, isRegular      ? Check::Regular
                                  : isFinished() ? Check::Last
                                                 : Check::None);
}

bool Trainer::isFinished() const {
  return !hasData || (job.totalSteps ? stepsDone >= *job.totalSteps
                                     : stepper.position().epoch >=
                                           options.run.epochs.value_or(1));
}

std::optional<Reason> Trainer::reasonToEnd(const Requests &requests) const {
  if (isFinished())
    return Reason::Finished;
  if (steering.hasLostPatience())
    return Reason::EarlyStop;
  if (requests.callback.stops)
    return Reason::Callback;
  if (requests.hasSignal)
    return Reason::Signal;
  if (requests.isOutOfTime)
    return Reason::TimeLimit;
  return std::nullopt;
}

void Trainer::save(bool isBest) {
  Entries entries;
  scaling.save(entries);
  steering.save(entries);
  entries.put(kPositionEntry, stepper.position().format());
  if (!hasData)
    entries.put(kDataEndEntry, stepsDone);
  checkpoints.save(stepsDone, entries, isBest);
}

Ending fit(const Rank &rank, Job &job, int terminalColumns) {
  Checkpoints checkpoints(rank, job.options.saving, job.identity, job.start,
                          job.options.run.seed);
  // A damaged checkpoint may have given way to an earlier one.
  job.followStart();
  RunFile runFile(rank, job);
  return Trainer(rank, job, checkpoints, runFile, terminalColumns).run();
}

} // namespace oslo::runtime

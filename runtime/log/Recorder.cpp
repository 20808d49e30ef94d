//===- Recorder.cpp - Everywhere that a step is told ----------------------===//

#include "runtime/log/Recorder.h"

namespace oslo::runtime {

static double secondsSince1970() {
  using namespace std::chrono;
  return duration<double>(system_clock::now().time_since_epoch()).count();
}

Recorder::Recorder(const std::filesystem::path &out, int64_t stepsDone,
                   bool writesEvents, const Progress::Setup &screen)
    : log(out / "log.jsonl", stepsDone), progress(screen), work(screen.work) {
  constexpr size_t kManyFields = 64;
  fields.reserve(kManyFields);
  std::filesystem::path folder = out / "tensorboard";
  if (stepsDone == 0)
    EventFile::removeAll(folder);
  if (writesEvents)
    events.emplace(folder, stepsDone, secondsSince1970());
}

std::string_view Recorder::write(const StepRecord &record) {
  double time = secondsSince1970();
  listFields(record, work, time, fields);
  if (events)
    events->append(record.step, time, fields);
  std::string_view line = log.append(fields);
  progress.show(record, clock.seconds());
  return line;
}

} // namespace oslo::runtime

//===- SelfTest.cpp - A program's work against plain references -----------===//

#include "runtime/selftest/SelfTest.h"

#include "runtime/optim/StepSettings.h"
#include "runtime/program/Attention.h"
#include "runtime/program/Convolution.h"
#include "runtime/program/Mesh.h"
#include "runtime/program/Walk.h"
#include "runtime/selftest/References.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace oslo::runtime {
namespace {

using namespace program;
using selftest::Trial;

const char *nameOf(DType type) {
  return type == DType::BF16 ? "bf16" : type == DType::F16 ? "f16" : "f32";
}

std::string describe(const MatmulShape &shape) {
  return concat(
      "matmul ", formatShape({shape.batch, shape.m, shape.n, shape.k}), " ",
      shape.transposeA ? "T" : "N", shape.transposeB ? "T" : "N", " ",
      nameOf(shape.operandType), shape.accumulate ? " added to " : " to ",
      nameOf(shape.resultType));
}

std::string describe(const AttentionShape &shape, RingHop hop) {
  return concat("attention ",
                formatShape({shape.batch, shape.queries, shape.keys,
                             shape.heads, shape.group, shape.depth}),
                " ", nameOf(shape.type), " scale ", shape.scale, " dropout ",
                shape.dropout, shape.causal ? " causal" : "",
                shape.masked ? " masked" : "",
                shape.backward ? " backward" : " forward",
                hop.axes ? concat(" at distance ", hop.distance) : "");
}

/// With a rate so large that a wrong update shows.
Settings makeSettings(const Program &program, int rank) {
  FitOptions options;
  options.rate.peak = 0.5;
  Settings settings = stepSettings(options, program.optimizer, /*step=*/1,
                                   options.rate.peak, /*samples=*/INT32_MAX);
  std::ranges::copy(coordinatesOf(program.mesh, rank), settings.begin());
  return settings;
}

class StageTest {
public:
  StageTest(const Program &program, int rank, Device &device)
      : program(program), stage(stageAt(program, rank)), device(device),
        settings(makeSettings(program, rank)), references(program) {}

  using Check = std::function<void(Trial &)>;

  /// By name.
  std::map<std::string, Check> listChecks() const {
    std::map<std::string, Check> checks;
    forEachInstruction<Matmul>(
        program, stage, [&](const Matmul &op) { addMatmul(op, checks); });
    forEachInstruction<Convolution>(program, stage, [&](const Convolution &op) {
      checks[program::describe(op.shape)] = [&](Trial &trial) {
        checkConvolution(trial, op.shape);
      };
    });
    forEachInstruction<Attention>(program, stage, [&](const Attention &op) {
      checks[describe(op.shape, op.hop)] = [&](Trial &trial) {
        Settings placed = getSettings(op.hop);
        checkAttention(trial, op.shape, placed,
                       [&](std::span<void *const> buffers) {
                         device.attention(op.shape, buffers, placed);
                       });
      };
    });
    forEachInstruction<Launch>(
        program, stage, [&](const Launch &op) { addLaunch(op, checks); });
    return checks;
  }

  Trial run(const Check &check) const {
    Trial trial(device, stage.arenaBytes);
    check(trial);
    return trial;
  }

private:
  Settings getSettings(RingHop hop) const {
    Settings placed = settings;
    enterHop(hop, program.mesh, placed);
    return placed;
  }

  void addMatmul(const Matmul &op, std::map<std::string, Check> &checks) const {
    auto by = [&](selftest::Route route) {
      return
          [&, route](Trial &trial) { checkMatmul(trial, op, route, settings); };
    };
    std::string name = describe(op.shape);
    if (op.groups) {
      checks["grouped " + name] = [&](Trial &trial) {
        checkGroupedMatmul(trial, op.shape);
      };
      return;
    }
    if (op.epilogue) {
      name += concat(op.epilogue->bias ? " plus bias" : "",
                     op.epilogue->addend ? " plus addend" : "");
      checks[name + " by epilogue"] = by(selftest::Route::Epilogue);
      name += " by fallback";
    }
    checks[name] = by(selftest::Route::Plain);
  }

  void addLaunch(const Launch &op, std::map<std::string, Check> &checks) const {
    if (op.kernel < program.selfTest.signatures.size())
      checks["kernel " + program.code.kernels[op.kernel].name] =
          [&](Trial &trial) { references.check(trial, op, settings); };
    for (const auto &entry : program.selfTest.attentionKernels)
      if (entry.second.at(0) == op.kernel)
        checks[describe(entry.first, op.hop)] = [&](Trial &trial) {
          Settings placed = getSettings(op.hop);
          checkAttention(trial, entry.first, placed,
                         [&](std::span<void *const> buffers) {
                           for (uint32_t kernel : entry.second)
                             device.launch(kernel, buffers, placed);
                         });
        };
  }

  const Program &program;
  const Stage &stage;
  Device &device;
  Settings settings;
  selftest::ReferenceKernels references;
};

/// Returns whether there is no difference.
bool runCheck(const StageTest &test, const std::string &name,
              const StageTest::Check &check, std::ostream &out) {
  try {
    Trial trial = test.run(check);
    for (const std::string &difference : trial.differences)
      out << name << ": " << difference << std::endl;
    if (trial.elementsCompared == 0)
      out << name << ": " << trial.note << std::endl;
    return trial.differences.empty();
  } catch (const Error &error) {
    fail(name, ": ", error.what());
  }
}

} // namespace

void selfTest(const Program &program, Backend &backend, std::ostream &out) {
  std::set<std::string> checked;
  int64_t failures = 0;
  for (int64_t stage = 0; stage < std::ssize(program.stages); ++stage) {
    Placement placement;
    placement.rank = peerInStage(program.mesh, /*rank=*/0, stage);
    std::unique_ptr<Device> device = backend.makeDevice(program, placement);
    StageTest test(program, placement.rank, *device);
    for (const auto &[name, check] : test.listChecks())
      if (checked.insert(name).second)
        failures += !runCheck(test, name, check, out);
  }
  if (failures > 0)
    fail(failures, " of ", checked.size(),
         " kernels and library calls differ from their references");
  out << "all " << checked.size()
      << " kernels and library calls match their references" << std::endl;
}

} // namespace oslo::runtime

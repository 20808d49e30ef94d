//===- ToyModel.h - A hand-made program to train ----------------*- C++ -*-===//
//
// One parameter, `table`, of 7 x 5. A row of data is 3 tokens, and its loss is
// half the squared distance of their table rows from a random target. The
// tensor axis splits the columns, and every stage holds a tied copy.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TEST_UNIT_RUNTIME_TOYMODEL_H
#define OSLO_TEST_UNIT_RUNTIME_TOYMODEL_H

#include "runtime/backend/Backend.h"
#include "runtime/cpu/CpuBackend.h"

namespace oslo::runtime::toy {

inline constexpr int64_t kVocabulary = 7, kWidth = 5, kLength = 3, kBatch = 5;

program::Program makeProgram(const program::Mesh &mesh);

/// The CPU back end, with an image that jumps to kernels written in C++.
class ToyBackend final : public Backend {
public:
  void checkMachine(const program::Program &program, int localRanks) override {
    cpu.checkMachine(program, localRanks);
  }
  std::unique_ptr<Device> makeDevice(const program::Program &program,
                                     const Placement &placement) override;
  std::unique_ptr<Communicator>
  makeCommunicator(const program::Program &program, const Placement &placement,
                   Device &device) override {
    return cpu.makeCommunicator(program, placement, device);
  }

private:
  cpu::CpuBackend cpu;
};

} // namespace oslo::runtime::toy

#endif // OSLO_TEST_UNIT_RUNTIME_TOYMODEL_H

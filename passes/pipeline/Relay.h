//===- Relay.h - A table played through with its exchanges ------*- C++ -*-===//
//
// A message leaves only when both stages have posted it, and each stage has one
// exchange under way at a time.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_PIPELINE_RELAY_H
#define OSLO_PASSES_PIPELINE_RELAY_H

#include "passes/pipeline/Playback.h"

#include <cmath>

namespace oslo {

/// A part's seconds, and how they meet the rest of its stage's traffic.
struct PartLoad : PartSeconds {
  /// How long each pass can run while earlier collectives still do.
  double forwardLead = INFINITY, inputGradsLead = INFINITY,
         weightGradsLead = INFINITY;
  /// The share of their time that kernels lose beside an exchange.
  double drag = 0;
  /// Whether kernels run beside traffic at all.
  bool overlaps = true;
  /// Once in a step: before the stage's first task; more in the part's first
  /// forward pass; of traffic that starts after its last weight gradients; and
  /// after all of the stage's tasks and traffic.
  double opening = 0, firstForward = 0, reduction = 0, closing = 0;
  /// What a whole backward pass takes less than its halves, which each fetch
  /// what they read.
  double sharing = 0;

  double getSeconds(Work work) const {
    return get(work) - (work == Work::Backward ? sharing : 0);
  }
  double getLead(Work work) const;
};

/// The tasks and exchanges of all stages in one order in which they can run,
/// for one tensor and its gradient across each cut.
class Relay {
public:
  Relay(PipelineShape shape, const Table &table);

  /// Until the last stage is done.
  double getSeconds(llvm::ArrayRef<PartLoad> parts) const;

private:
  /// Exchanges are numbered from 1 on.
  using Number = uint32_t;

  /// A message, with the exchange at its other end and the part before its cut.
  struct Leg {
    Number peer = 0;
    uint32_t cut = 0;
    bool isSent = false;
  };
  struct Step {
    enum : uint8_t { Post, Complete, Run } kind = Run;
    Work work = Work::Forward;
    /// Whether it is the part's first forward pass, or its last task.
    bool isFirst = false, isLast = false;
    uint32_t stage = 0, part = 0;
    /// For a task, the one that brings what it reads.
    Number exchange = 0;
  };

  llvm::ArrayRef<Leg> getLegs(Number exchange) const {
    return llvm::ArrayRef(legs).slice(
        legsBefore[exchange], legsBefore[exchange + 1] - legsBefore[exchange]);
  }
  std::vector<std::vector<Step>> listSteps(const Table &table);

  PipelineShape shape;
  std::vector<Step> steps;
  std::vector<Leg> legs;
  std::vector<uint32_t> legsBefore{0, 0};
};

} // namespace oslo

#endif // OSLO_PASSES_PIPELINE_RELAY_H

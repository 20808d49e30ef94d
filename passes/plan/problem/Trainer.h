//===- Trainer.h - What another trainer can run -----------------*- C++ -*-===//
//
// Under `--for`, a trainer narrows the search as pins do, says what it holds
// beyond Oslo's own program, and writes the winner as its settings.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_PASSES_PLAN_PROBLEM_TRAINER_H
#define OSLO_PASSES_PLAN_PROBLEM_TRAINER_H

#include "passes/plan/problem/Plan.h"

#include <functional>

namespace oslo {

/// All that a trainer's settings can say of recomputation.
struct Recomputation {
  /// The first this many layers of each part keep only their input.
  int64_t layers = 0;
  /// Whether the inside of unfused attention runs again.
  bool isSelective = false;
};

/// What a trainer is told of a call, on one rank.
struct CallFacts {
  size_t call = 0;
  Placement placement;
  bool hasUnfusedAttention = false;
  /// Of the trained parameters that it uses.
  int64_t usedElements = 0;
  /// What Oslo keeps of one micro-batch if it recomputes nothing.
  int64_t keptBytes = 0;
};

struct Settings {
  /// A name for the file, and "sh", "python" or "json".
  llvm::StringRef file, language;
  std::string text;
  /// What starts the run on each node.
  std::string command;
  std::vector<std::string> notes;
};

/// One trainer, for one model.
class Trainer {
public:
  struct Rule {
    std::function<bool(const Layout &)> holds;
    /// Follows the trainer's title, and ends with the way out.
    std::string why;
    /// If set, the rule is only for requests with such pins.
    bool (*isFor)(const Pins &) = nullptr;

    bool allows(const Pins &pins, const Layout &layout) const {
      return (isFor && !isFor(pins)) || holds(layout);
    }
  };

  virtual ~Trainer() = default;

  /// What the trainer holds for `elements` trained parameters, of which each
  /// has `replicas`.
  virtual Space getStateBytes(const Layout &layout, Offload offload,
                              int64_t elements, int64_t replicas) const = 0;
  /// What it keeps of one micro-batch for a call that is not recomputed.
  virtual int64_t getKeptBytes(const Layout &layout,
                               const CallFacts &facts) const = 0;
  /// What it needs while a call runs, beyond Oslo's own transient.
  virtual int64_t getExtraTransientBytes(const Layout &layout,
                                         const CallFacts &facts) const = 0;
  /// What any stage holds beyond Oslo's reserve, whatever its calls.
  virtual int64_t getFixedBytes(const Layout &layout) const = 0;
  /// `plan` must pass `check`.
  virtual Settings write(const Problem &problem, const Plan &plan) const = 0;

  /// Fails if no plan of this trainer can meet `request`.
  llvm::Error check(const Request &request) const;
  /// Fails unless the trainer's settings can say all of `plan`.
  llvm::Error check(const Problem &problem, const Plan &plan) const;
  llvm::Error refuse(const llvm::Twine &why) const;

  /// Those that the pins allow where a part has at most `layers`, the fastest
  /// first.
  llvm::SmallVector<Recomputation> listRecomputations(const Pins &pins,
                                                      int64_t layers) const;
  /// Of a call whose part has no layer before the call `begin`. Without its
  /// stage and chunk.
  Placement place(const Layout &layout, size_t call, size_t begin,
                  Recomputation recomputation, Offload offload) const;
  std::vector<Placement> place(const Layout &layout, const Cuts &cuts,
                               Recomputation recomputation,
                               Offload offload) const;
  /// The one that gives the placements of `plan`, if any does.
  std::optional<Recomputation> findRecomputation(const Plan &plan) const;

  /// The indices in `layers` of those that begin in `span`.
  Span getLayersIn(Span span) const;
  int64_t countMostLayers(const Cuts &cuts) const;
  /// The calls of the layer that has `call`, if one does.
  std::optional<Span> findLayer(size_t call) const;

  /// As `--for` spells it; as its makers do; and the release that was read.
  llvm::StringRef name, title, version;
  /// On the sizes and forms of the axes alone; and on all else of a layout.
  std::vector<Rule> axisRules, stepRules;
  /// In order. No cut lies inside one.
  std::vector<Span> layers;
  size_t calls = 0;
  /// What `tp` splits.
  llvm::SmallVector<ParameterDimAttr> splits;
  /// What it can put on the host, the least first.
  llvm::SmallVector<Offload> offloads{Offload::None};
  /// Whether it can recompute some layers and not others.
  bool countsLayers = false;
  bool hasUnfusedAttention = false;
  /// Whether the backward pass gathers again what `sp` has split.
  bool regathers = false;
  int64_t lossPieces = 1;
  /// What its allocator wastes, as a share of activations and transients.
  double wastedShare = 0;
};

} // namespace oslo

#endif // OSLO_PASSES_PLAN_PROBLEM_TRAINER_H

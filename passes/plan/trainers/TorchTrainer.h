//===- TorchTrainer.h - What the trainers on PyTorch share ------*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_TRAINERS_TORCHTRAINER_H
#define OSLO_PASSES_PLAN_TRAINERS_TORCHTRAINER_H

#include "passes/plan/problem/Trainer.h"
#include "passes/plan/trainers/Decoder.h"

namespace oslo {

/// What a trainer's modules save for the backward pass, for each token. A count
/// is of tensors in the compute type, each as wide as its name says.
struct SavedTensors {
  /// Of the model's width, around each norm: split under `sp`, and never split.
  double split = 0, whole = 0;
  /// Beside the result of attention.
  double queries = 0, keysAndValues = 0;
  /// More of the queries and keys, if each head has a norm.
  double headNorms = 0;
  /// Inside an MLP with a gate, and inside one without.
  double gated = 0, plain = 0;
  /// Bytes for each logit: kept, and more while the loss runs.
  double logitBytes = 0, transientLogitBytes = 0;
};

/// `title` and the rest of the description are for each trainer to fill in.
class TorchTrainer : public Trainer {
public:
  int64_t getKeptBytes(const Layout &layout,
                       const CallFacts &facts) const override;
  int64_t getExtraTransientBytes(const Layout &layout,
                                 const CallFacts &facts) const override;
  int64_t getFixedBytes(const Layout &layout) const override;

  /// Fails if the trainer cannot build the model.
  virtual llvm::Error checkModel() const = 0;

protected:
  explicit TorchTrainer(ModelOp step);

  /// Adds the rules of a trainer that builds the `decoder` itself.
  void addDecoderRules();
  /// Adds that on the batch.
  void addBatchRule();
  /// Fails unless there is a `decoder`, and all of it is trained.
  llvm::Error checkDecoder() const;

  /// Bytes of gathered weights and unreduced gradients beyond Oslo's own, for
  /// each parameter of the layer that runs.
  virtual int64_t getWorkingBytes(const Layout &layout) const = 0;

  /// Of one micro-batch on one rank, before `sp` splits them.
  int64_t countTokens(const Layout &layout) const;
  /// Up to the program's name.
  static std::string spellTorchrun(const Cluster &cluster);
  static std::string spellNumber(double number);

  std::optional<Decoder> decoder;
  std::string whyNoDecoder;
  SavedTensors saved;
  int64_t batch = 0;
  /// The narrowest type that a parameter is computed in, and its bytes.
  mlir::Type type;
  int64_t width = sizeof(float);
  bool hasFrozen = false;

private:
  enum class Role : uint8_t { Other, Attention, Mlp, Experts, Head };

  void readCalls(ModelOp step);
  double countAttention(const Layout &layout, const CallFacts &facts) const;
  double countLogits(const Layout &layout) const;

  std::vector<Role> roles;
  /// By call, the trained elements of its layer over its own.
  std::vector<double> layerRatios;
};

std::unique_ptr<TorchTrainer> describeMegatron(ModelOp step);
std::unique_ptr<TorchTrainer> describeTorchtitan(ModelOp step);
std::unique_ptr<TorchTrainer> describeDeepSpeed(ModelOp step);

/// Gives `request` the trainer that its pins name, if they name one. Fails if
/// that cannot run the model `step`.
llvm::Error addTrainer(Request &request, ModelOp step);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_TRAINERS_TORCHTRAINER_H

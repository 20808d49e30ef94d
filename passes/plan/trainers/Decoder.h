//===- Decoder.h - A language model as trainers describe it -----*- C++ -*-===//

#ifndef OSLO_PASSES_PLAN_TRAINERS_DECODER_H
#define OSLO_PASSES_PLAN_TRAINERS_DECODER_H

#include "dialects/oslo/OsloOps.h"

#include "llvm/Support/JSON.h"

namespace oslo {

/// Sizes come from the model's weights and ops, and the rest from its config.
struct Decoder {
  /// Fails, with words that follow a trainer's title, unless `step` is a causal
  /// language model of GPT-2's or Llama's kind.
  static llvm::Expected<Decoder> read(ModelOp step);

  bool isGpt2() const { return family == "gpt2"; }
  bool hasDenseLayers() const { return llvm::is_contained(isSparse, false); }

  std::string family, activation;
  int64_t vocabulary = 0, width = 0, sequence = 0;
  int64_t heads = 0, keyHeads = 0, depth = 0;
  /// Of the learned positions; 0 if they are rotary.
  int64_t positions = 0;
  /// Of a dense MLP, an expert, and the expert that all tokens share.
  int64_t inner = 0, expertInner = 0, sharedInner = 0;
  int64_t experts = 0, chosen = 0;
  /// For each layer, whether it has experts.
  std::vector<bool> isSparse;
  /// 0 if all earlier tokens are seen, and empty if layers differ.
  std::optional<int64_t> window;
  bool isTied = true, normalizesHeads = false, renormalizes = false;
  bool inputBias = false, outputBias = false, mlpBias = false;
  double epsilon = 0, balance = 0, jitter = 0;
  double attentionDropout = 0, hiddenDropout = 0, embeddingDropout = 0;

  struct Rotary {
    /// As transformers names it, such as "default" or "llama3".
    std::string type;
    double theta = 0, factor = 1, low = 1, high = 4;
    int64_t trainedPositions = 0;
  } rotary;

  /// Megatron's: the heads, the inside of each MLP, and the vocabulary.
  llvm::SmallVector<ParameterDimAttr> splits;
};

/// Empty unless the model has a config.json.
llvm::json::Object readConfigOf(ModelOp step);

} // namespace oslo

#endif // OSLO_PASSES_PLAN_TRAINERS_DECODER_H

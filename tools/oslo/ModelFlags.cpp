//===- ModelFlags.cpp - MODEL and the shape flags -------------------------===//

#include "tools/oslo/ModelFlags.h"

#include "tools/import/BuiltInShapes.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo;

std::string oslo::describeModels() {
  return "MODEL is a Hugging Face folder, hub name or config.json of a "
         "transformers\nmodel, a .pt2 from torch.export, a .mlir, or a "
         "built-in "
         "shape:\n" +
         listBuiltInShapes() + ".\n";
}

void ModelFlags::addTo(Command &command) {
  auto storeOverride = [this](StringRef value) {
    overrides.push_back(value.str());
    return value.contains('=') && !value.starts_with("=") ? "" : "KEY=VALUE";
  };
  auto storeLoraDropout = [this](StringRef value) {
    double &rate = loraDropout.emplace();
    return to_float(value, rate) && rate >= 0 && rate < 1
               ? ""
               : "a rate from 0 to below 1";
  };
  Flags flags{
      {"--batch", "N", storeSize(batch),
       "samples per step, over all ranks (default: 8,\n"
       "or the size of a traced model's example)"},
      {"--seq", "N", storeSize(sequence),
       "tokens per sample (default: the data's row length,\n"
       "else the model's limit up to 2048)"},
      {"--dtype", "f32|bf16|f16", storeText(dtype),
       "the type to compute in (default: bf16 on GPUs, else f32)"},
      {"--set", "KEY=VALUE", storeOverride,
       "override a key of config.json; may be repeated"},
      {"--importer", "native|export", storeText(importer),
       "read a config.json without Python, or through\n"
       "transformers (default: native where that serves)"},
      {"--data", "FILE", storeText(data),
       ".npy or .safetensors; tells which inputs exist"},
      {"--tokenizer", "NAME", storeText(tokenizer),
       "a folder or hub model, for text (default: MODEL)"},
      {"--pack", "", storeSwitch(pack),
       "put several documents in a row, each blind to the others"},
      {"--target-seq", "N", storeSize(targetSequence),
       "tokens per target of a text's source (default: --seq)"},
      {"--mask-rate", "X", storePositive(maskRate),
       "the share of a text that a masked language model\n"
       "predicts (default: 0.15)"},
      {"--mode", "train|eval", storeText(mode),
       "which graph of a .pt2 to take (default: train)"},
      {"--parameters", "REGEX", storeText(parameters),
       "which arguments of StableHLO to train\n(default: the first)"},
      {"--experts", "N", storeSize(experts),
       "turn each MLP into N experts that start as its copies"},
      {"--top-k", "K", storeSize(topK),
       "how many of those each token goes to (default: 2)"},
      {"--capacity-factor", "F", storePositive(capacityFactor),
       "drop the tokens of a sequence beyond F times an\n"
       "expert's even share (default: drop none)"},
      {"--balance-loss", "X", storePositive(balanceLoss),
       "add X times the loss that spreads tokens over experts"},
      {"--freeze", "PATTERN", storeEach(freeze),
       "do not train the parameters in whose name this regular\n"
       "expression matches whole parts; may be repeated"},
      {"--lora", "RANK", storeSize(loraRank),
       "train low-rank adapters, and freeze all else"},
      {"--lora-targets", "REGEX", storeJoined(loraTargets, '|'),
       "the modules to adapt, matched and repeated as --freeze\n"
       "(default: every linear layer but the last)"},
      {"--lora-alpha", "X", storePositive(loraAlpha),
       "scale adapters by X / RANK (default: RANK)"},
      {"--lora-dropout", "RATE", storeLoraDropout,
       "dropout on each adapter's input (default: 0)"},
  };
  recordWords(flags, words);
  append_range(command.flags, flags);
  command.operand = &model;
  command.operandName = "model";
  command.preface = describeModels();
}

Error ModelFlags::check() const {
  if (maskRate > 1)
    return wrongUsage("--mask-rate is a share of the tokens, so at most 1");
  if (topK && !experts)
    return wrongUsage(
        "--top-k describes new experts; add --experts N, or for a "
        "model that has some, use --set num_experts_per_tok=K");
  if (experts && loraRank)
    return wrongUsage("--lora would freeze the experts and the new routers of "
                      "--experts; drop one of them");
  if (!loraRank && (loraAlpha || loraDropout || !loraTargets.empty()))
    return wrongUsage("--lora-targets, --lora-alpha and --lora-dropout "
                      "describe adapters; add --lora RANK");
  return Error::success();
}

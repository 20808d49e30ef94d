//===- TrainerReport.cpp - Another trainer's settings ---------------------===//

#include "tools/report/TrainerReport.h"

#include "passes/plan/text/Bytes.h"
#include "tools/report/Format.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using namespace oslo;
using namespace oslo::report;

static std::string explainHeadroom(const JsonReader &trainer) {
  static constexpr std::pair<StringRef, StringRef> kParts[] = {
      {"state", "weights and gradients"},
      {"kept", "kept activations"},
      {"transient", "transients such as logits"},
      {"fixed", "PyTorch and buffers"}};
  JsonReader headroom = trainer["headroom"];
  std::vector<std::string> parts;
  for (auto [key, words] : kParts)
    if (int64_t bytes = headroom[key].integer(); bytes > 0)
      parts.push_back(formatv("{0} for {1}", formatBytes(bytes), words));
  return drawParagraph(
      formatv("The time is predicted with Oslo's kernels, not {0}'s. The "
              "reserve has {1} of estimated headroom for what {0} holds beyond "
              "Oslo: {2}.",
              trainer["title"].text(), formatBytes(headroom["bytes"].integer()),
              join(parts, ", "))
          .str());
}

// The settings are not indented, so that they can be pasted as they are.
std::string oslo::renderTrainer(const JsonReader &plan) {
  JsonReader trainer = plan["trainer"];
  if (!trainer.exists())
    return "";
  std::string text = drawHeading("For " + trainer["title"].text(),
                                 "as of release " + trainer["version"].text()) +
                     explainHeadroom(trainer);
  JsonReader settings = trainer["settings"];
  if (!settings.exists())
    return text;
  for (const JsonReader &note : settings["notes"].items())
    text += drawParagraph(note.text(), "→ ");
  std::string file = settings["file"].text();
  return text + drawHeading(file, "--settings " + file + " writes it") +
         settings["text"].text() + drawHeading("Start it", "on each node") +
         settings["command"].text() + "\n";
}

Expected<std::string> oslo::renderSettings(StringRef planJson) {
  Expected<json::Value> json = json::parse(planJson);
  if (!json)
    return json.takeError();
  std::string problem;
  JsonReader trainer = JsonReader(*json, problem)["trainer"];
  if (!trainer.exists())
    return createStringError(
        "--settings needs one plan for another trainer; make it with oslo plan "
        "--for megatron, torchtitan or deepspeed");
  std::string text =
      trainer["settings"].exists() ? trainer["settings"]["text"].text() : "";
  if (!problem.empty())
    return createStringError(problem);
  return text;
}

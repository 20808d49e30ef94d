//===- TextReportTest.cpp - The report of a plan --------------------------===//

#include "tools/report/TextReport.h"
#include "passes/plan/cost/StepTime.h"
#include "tools/report/Format.h"

#include "llvm/Support/JSON.h"

#include <gmock/gmock.h>

using namespace oslo;
using llvm::cantFail;
using testing::HasSubstr;

namespace {

constexpr const char *kPlan = R"({
  "version": 1, "fits": true, "step_seconds": 2, "peak_bytes": 800,
  "budget_bytes": 1000, "host_bytes": 64, "host_budget_bytes": 100,
  "advice": [], "mfu": 0.41, "optimizer": "adamw",
  "model": {"name": "gpt2", "parameters": 124439808, "batch": 8, "tokens": 1024,
            "dtype": "bf16"},
  "cluster": {"name": "h100", "target": "cuda", "devices": 8},
  "layout": {"dp": 2, "tp": 2, "pp": 2, "sp": 1, "microbatch": 2, "zero": 1,
             "chunks": 2, "schedule": "v", "attention": "fused"},
  "microbatches": 4,
  "time": {"compute": 1.5, "recompute": 0, "tensor_parallel": 0.1,
           "data_parallel": 0, "tile_parallel": 0, "expert_parallel": 0,
           "pipeline": 0.39, "swap": 0, "update": 0.01},
  "stages": [
    {"calls": 14, "recomputed": 4, "swapped": 2, "offloaded": 1,
     "peak_bytes": 800, "host_bytes": 64, "memory": {"parameters": 150, "gradients": 100,
     "optimizer": 200, "activations": 300, "reserve": 50}},
    {"calls": 12, "recomputed": 0, "swapped": 0, "peak_bytes": 600,
     "host_bytes": 0, "memory": {"parameters": 150, "gradients": 100,
     "optimizer": 200, "activations": 100, "reserve": 50}}],
  "segments": [{"name": "mlp", "calls": 12, "collectives": [
    {"kind": "all_gather", "axes": ["tp"], "count": 3, "bytes": 4096}]}],
  "candidates": 96,
  "summary": {"layout": "2-way data parallel", "notes": ["one", "two"],
              "bottleneck": "Compute."},
  "runners_up": [
    {"mesh": "dp=8", "pins": "dp=8,zero=1", "fits": true, "step_seconds": 2.2,
     "layout": {"dp": 8, "tp": 1, "schedule": "1f1b"}, "peak_bytes": 900,
     "time": {"compute": 1.5, "recompute": 0.7, "tensor_parallel": 0,
              "data_parallel": 0, "tile_parallel": 0, "expert_parallel": 0,
              "pipeline": 0, "swap": 0, "update": 0},
     "simulated": false, "reason": "10% slower."},
    {"mesh": "dp=4,pp=2", "pins": "dp=4,pp=2", "fits": false,
     "layout": {"dp": 4, "tp": 1}, "step_seconds": 1.8,
     "peak_bytes": 2048, "simulated": true, "reason": "Does not fit."}]
})";

std::string renderWith(std::map<std::string, llvm::json::Value> changes,
                       bool isFull = false) {
  llvm::json::Value plan = cantFail(llvm::json::parse(kPlan));
  for (auto &[key, value] : changes)
    (*plan.getAsObject())[key] = value;
  llvm::Expected<std::string> text = renderTextReport(plan, isFull);
  return text ? report::removeStyles(*text) : llvm::toString(text.takeError());
}

TEST(TextReport, ShowsAPlan) {
  EXPECT_EQ("\n" + renderWith({}), R"(
gpt2 on 8 h100 GPUs
  124M parameters, bf16, adamw, 8 samples (1,024 tokens) a step

Layout
  2-way data parallel
  one; two

Time (predicted)
  2.00 s a step, 512 tokens/s, 41% MFU
  compute                     ██████████████████······   1.50 s   75%
  tensor-parallel traffic     █·······················   100 ms    5%
  pipeline bubble, transfers  █████···················   390 ms   20%
  optimizer update            ························  10.0 ms  0.5%

Memory of each device (planned; the budget is 1000 B)
  stage                             peak  calls  recompute  swap  offload
  0      ████▓▓▒▒▒▒▒░░░░░░░▪·····  800 B     14          4     2        1
  1      ████▓▓▒▒▒▒▒░░▪··········  600 B     12          0     0        0
  █ parameters  ▓ gradients  ▒ optimizer  ░ activations  ▪ reserve
  on the host: at most 64 B of 100 B for each device

Bottleneck
  Compute.

Runners-up (predicted, with where each loses; ≈ estimated; see --full)
  dp=8       ≈ 2.20 s  +10%  recomputation
  dp=4,pp=2    1.80 s  −10%  needs 2 KiB

Fits: the fullest device takes 800 B of 1000 B
)");
}

TEST(TextReport, AddsTheRestInFull) {
  EXPECT_THAT(renderWith({}, /*isFull=*/true), HasSubstr(R"(
Collectives (in each call, for each micro-batch)
  12 × mlp  3  all_gather  over tp  4 KiB

Runners-up (predicted; 96 plans searched)
  dp=8,zero=1
    2.20 s and 900 B, estimated. 10% slower.
  dp=4,pp=2
    1.80 s and 2 KiB, simulated. Does not fit.
)"));
}

TEST(TextReport, SumsUpMinorCauses) {
  llvm::json::Object time;
  for (const TimeTerm &term : kTimeTerms)
    time[term.key] = term.key == "compute" ? 1.992 : 0.001;
  EXPECT_THAT(renderWith({{"time", std::move(time)}}),
              HasSubstr("100%\n  all else  ························  8.00 ms"));
}

TEST(TextReport, NamesTheTrafficOfTilesByTheirAxes) {
  llvm::json::Object time;
  for (const TimeTerm &term : kTimeTerms)
    time[term.key] = term.key == "tile_parallel" ? 2 : 0;
  auto renderTiles = [&](const char *axis) {
    return renderWith({{"time", llvm::json::Object(time)},
                       {"layout", llvm::json::Object{{axis, 2}}}});
  };
  EXPECT_THAT(renderTiles("cp"), HasSubstr("context-parallel traffic"));
  EXPECT_THAT(renderTiles("h"), HasSubstr("traffic between tiles"));
}

TEST(TextReport, SaysWhatWouldFit) {
  llvm::json::Object stash{
      {"name", "stash"}, {"kind", "activations"}, {"count", 2}, {"bytes", 300}};
  std::string text =
      renderWith({{"fits", false},
                  {"budget_bytes", 700},
                  {"least_budget_bytes", 750},
                  {"peak_tensors", llvm::json::Array{std::move(stash)}},
                  {"advice", llvm::json::Array{"drop the pin on zero"}}});
  EXPECT_THAT(text, HasSubstr("Nothing fits in 700 B a device; the least that "
                              "would is 750 B a device\n  → drop the pin on"));
  EXPECT_THAT(text, HasSubstr("800 B!"));
  EXPECT_THAT(text, HasSubstr("300 B  activations  stash  2 buffers"));
}

TEST(TextReport, NamesTheHost) {
  std::string text = renderWith({{"fits", false},
                                 {"host_budget_bytes", 10},
                                 {"least_host_budget_bytes", 64}});
  EXPECT_THAT(text,
              HasSubstr("Nothing fits in 10 B on the host; the least that "
                        "would is 64 B on the host"));
  EXPECT_THAT(text, HasSubstr("at most 64 B! of 10 B"));
}

TEST(TextReport, KeepsBarsReadableUnderALargeBudget) {
  std::string text = renderWith({{"budget_bytes", 1 << 30}});
  EXPECT_THAT(text, HasSubstr("the budget is 1 GiB, a full bar 800 B"));
  EXPECT_THAT(text, HasSubstr("░▪  800 B"));
}

TEST(TextReport, WrapsUnderTheBullet) {
  std::string word(50, 'x');
  EXPECT_EQ(report::drawParagraph("a " + word + " " + word, "→ "),
            "  → a " + word + "\n    " + word + "\n");
}

TEST(TextReport, KeepsANumberWithItsUnit) {
  std::string word(72, 'x');
  EXPECT_EQ(report::drawParagraph(word + " 1.44 ms; a"),
            "  " + word + "\n  1.44 ms; a\n");
}

TEST(TextReport, ShortensByColumns) {
  EXPECT_EQ(report::shorten("abcde", 5), "abcde");
  EXPECT_EQ(report::shorten("模型模型", 6), "模型…");
}

TEST(TextReport, FoldsLikeStagesAndKeepsAnOddOneApart) {
  llvm::json::Value plan = cantFail(llvm::json::parse(kPlan));
  llvm::json::Array stages;
  for (int i = 0; i < 32; ++i) {
    stages.push_back(plan.getAsObject()->getArray("stages")->back());
    (*stages.back().getAsObject())["peak_bytes"] = i == 17 ? 800 : 600 + i / 8;
  }
  std::string text = renderWith({{"stages", std::move(stages)}});
  for (const char *row : {"0–16 ", "17 ", "18–31 "})
    EXPECT_THAT(text, HasSubstr(std::string("\n  ") + row));
}

TEST(TextReport, RefusesOtherFiles) {
  EXPECT_EQ(renderWith({{"mfu", "high"}}),
            R"(plan.mfu is "high", wanted a number of 0 or more)");
  EXPECT_EQ(
      renderWith({{"cluster", 1}}),
      "plan.cluster.devices is missing, wanted a whole number of 0 or more");
}

} // namespace

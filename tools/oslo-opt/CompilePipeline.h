//===- CompilePipeline.h - All passes as --oslo-compile ---------*- C++ -*-===//

#ifndef OSLO_TOOLS_OSLO_OPT_COMPILEPIPELINE_H
#define OSLO_TOOLS_OSLO_OPT_COMPILEPIPELINE_H

namespace oslo {

/// Registers --oslo-compile, and --oslo-report, which is one of its passes.
void registerCompilePipeline();

} // namespace oslo

#endif // OSLO_TOOLS_OSLO_OPT_COMPILEPIPELINE_H

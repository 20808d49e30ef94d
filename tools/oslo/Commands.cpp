//===- Commands.cpp - What each command does ------------------------------===//

#include "tools/oslo/Commands.h"

#include "dialects/oslo/OsloOps.h"
#include "tools/import/Import.h"
#include "tools/import/Messages.h"
#include "tools/import/System.h"

#include "mlir/AsmParser/AsmParser.h"

using namespace mlir;
using namespace oslo;
using llvm::Error;
using llvm::Expected;

Error oslo::runCommand(const CommandLine &line) {
  if (line.command != Command::Import)
    return makeError("only {0} is available", "import");
  MLIRContext context;
  context.loadDialect<OsloDialect>();
  Expected<ModelSource> source = ModelSource::open(line.model);
  if (!source)
    return source.takeError();
  ImportOptions options{line.batch,
                        line.sequence,
                        line.dtype.empty() ? Type()
                                           : parseType(line.dtype, &context),
                        Float32Type::get(&context),
                        line.overrides,
                        line.data};
  auto module =
      (source->isIr() ? importIr : importConfig)(*source, options, context);
  if (!module)
    return module.takeError();
  return writeFile(line.output.empty() ? "-" : line.output,
                   [&](raw_ostream &stream) -> Error {
                     (*module)->print(stream,
                                      OpPrintingFlags().assumeVerified());
                     return Error::success();
                   });
}

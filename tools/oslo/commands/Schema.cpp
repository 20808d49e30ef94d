//===- Schema.cpp - `oslo schema` -----------------------------------------===//

#include "tools/oslo/Command.h"
#include "tools/support/Messages.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo;

namespace {
/// docs/schema/NAME.schema.json.
struct SchemaFile {
  StringLiteral name, text;

  std::string getId() const { return (name + ".schema.json").str(); }
};

struct SchemaCommand : Command {
  SchemaCommand();
  Error run() override;

  std::string wanted;
};
} // namespace

static constexpr SchemaFile kSchemaFiles[] = {
#include "tools/oslo/Schemas.inc"
};

static auto listSchemas() {
  return map_to_vector(kSchemaFiles, [](const SchemaFile &file) -> StringRef {
    return file.name;
  });
}

SchemaCommand::SchemaCommand() {
  name = "schema";
  usage = "[NAME]";
  summary = "Print the JSON Schema of a plan, or of other JSON";
  examples = {"oslo schema cluster > cluster.schema.json"};
  preface = "It is one document, with all that it refers to. NAME is plan, or "
            "else one of:\n";
  for (StringRef known : listSchemas())
    if (known != "plan")
      preface += "  " + known.str() + "\n";
  operand = &wanted;
  operandName = "name";
}

/// A compound document: each file keeps its `$id`, so its `$ref`s still hold.
static void printBundle(const SchemaFile &root, raw_ostream &stream) {
  SetVector<const SchemaFile *> files;
  files.insert(&root);
  for (size_t next = 0; next < files.size(); ++next)
    for (const SchemaFile &file : kSchemaFiles)
      if (files[next]->text.contains('"' + file.getId()))
        files.insert(&file);

  stream << R"({
  "$schema": "https://json-schema.org/draft/2020-12/schema",
  "$ref": ")"
         << root.getId() << "\",\n  \"$defs\": {";
  ListSeparator comma(",");
  for (const SchemaFile *file : files)
    stream << comma << "\n    \"" << file->name
           << "\": " << join(split(file->text.rtrim(), '\n'), "\n    ");
  stream << "\n  }\n}\n";
}

Error SchemaCommand::run() {
  StringRef kind = wanted.empty() ? "plan" : StringRef(wanted);
  const SchemaFile *root = find_if(
      kSchemaFiles, [&](const SchemaFile &file) { return file.name == kind; });
  if (root == std::end(kSchemaFiles))
    return wrongUsage("there is no schema '" + kind + "', wanted one of " +
                      join(listSchemas(), ", ") +
                      suggestName(kind, listSchemas()));
  printBundle(*root, outs());
  return Error::success();
}

std::unique_ptr<Command> oslo::makeSchemaCommand() {
  return std::make_unique<SchemaCommand>();
}

//===- Table.cpp - The ATen ops, and how each is translated ---------------===//

#include "tools/import/torch/Table.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace oslo::torch;

void Table::add(StringRef ops, std::function<Results(Call &)> translate,
                Aliasing aliasing) {
  for (StringRef op : split(ops, ' ')) {
    assert(!rows.contains(op) && "an op has two rows");
    rows[op] = {translate, aliasing, /*isRowWise=*/false};
  }
}

void Table::addRowWise(StringRef ops, std::function<Results(Call &)> translate,
                       Aliasing aliasing) {
  add(ops, std::move(translate), aliasing);
  for (StringRef op : split(ops, ' '))
    rows[op].isRowWise = true;
}

const Table::Row *Table::find(StringRef op, StringRef overload) const {
  auto row = rows.find((op + "." + overload).str());
  if (row == rows.end())
    row = rows.find(op);
  return row == rows.end() ? nullptr : &row->second;
}

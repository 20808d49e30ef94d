oslo_tablegen(ExecOpsGen ExecOps.td
  ExecDialect.h.inc   "-gen-dialect-decls -dialect=exec"
  ExecDialect.cpp.inc "-gen-dialect-defs -dialect=exec"
  ExecTypes.h.inc     "-gen-typedef-decls -typedefs-dialect=exec"
  ExecTypes.cpp.inc   "-gen-typedef-defs -typedefs-dialect=exec"
  ExecOps.h.inc -gen-op-decls   ExecOps.cpp.inc -gen-op-defs)

oslo_library(OsloExecDialect BufferOps.cpp ExecDialect.cpp ScopeOps.cpp
  Tables.cpp Verification.cpp WorkOps.cpp LINKS OsloDialect)

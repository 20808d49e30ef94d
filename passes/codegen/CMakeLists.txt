add_subdirectory(attention)

oslo_library(OsloFuse
  fuse/Collectives.cpp
  fuse/Contractions.cpp
  fuse/Convolutions.cpp
  fuse/Epilogues.cpp
  fuse/Fuse.cpp
  fuse/FusePass.cpp
  fuse/Grouping.cpp
  fuse/InPlace.cpp
  fuse/Legalize.cpp
  fuse/Outline.cpp
  fuse/Reductions.cpp
  fuse/Roots.cpp
  fuse/Scatters.cpp
  fuse/SideBySide.cpp
  kernel/Kernel.cpp
  kernel/Space.cpp
  LINKS OsloDialect)

oslo_library(OsloCodegen
  Codegen.cpp
  CpuImage.cpp
  Llvm.cpp
  Lowering.cpp
  PrintKernels.cpp
  Ptx.cpp
  cpu/CpuKernel.cpp
  cpu/CpuMath.cpp
  cuda/CudaKernel.cpp
  cuda/CudaMath.cpp
  cuda/HeldRow.cpp
  cuda/Teams.cpp
  kernel/Buffer.cpp
  kernel/Elements.cpp
  kernel/Index.cpp
  kernel/Pooling.cpp
  kernel/Scope.cpp
  LINKS OsloFuse OsloExecDialect)

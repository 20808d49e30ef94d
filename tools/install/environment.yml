# Builds Oslo without root; see docs/installing.md.
name: oslo
channels:
  - conda-forge
  - nodefaults
dependencies:
  - ccache
  - clangxx=22
  - cmake>=3.25
  - gmock
  - libboost-devel
  - libcurl
  - libzip
  - lit
  - llvmdev=22
  - mlir=22
  - ninja
  - nlohmann_json
  - onednn
  - openmpi
  - python=3.12
  - zlib
  - zstd

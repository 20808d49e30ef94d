# The runtime configures alone too: cmake -S runtime -B build-runtime
cmake_minimum_required(VERSION 3.25)
project(OsloRuntime LANGUAGES CXX)

# What every part of the runtime builds with.
add_library(OsloRuntimeOptions INTERFACE)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH root)
target_include_directories(OsloRuntimeOptions INTERFACE ${root})
target_compile_features(OsloRuntimeOptions INTERFACE cxx_std_20)
add_compile_options($<$<CONFIG:>:-O2>)
add_subdirectory(cpu)

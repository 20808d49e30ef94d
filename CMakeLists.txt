cmake_minimum_required(VERSION 3.25)

find_program(OSLO_CCACHE ccache)
if(OSLO_CCACHE)
  # What ccache needs to serve sources that use a precompiled header. With
  # CCACHE_DEPEND, a miss does not run the preprocessor over that header's text.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros
      CCACHE_PCH_EXTSUM=1 CCACHE_DEPEND=1 ${OSLO_CCACHE})
endif()

project(Oslo VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-unused-parameter)

find_program(OSLO_LLD ld.lld-22)
if(OSLO_LLD AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_link_options(--ld-path=${OSLO_LLD})
endif()

add_subdirectory(runtime)

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Oslo needs MLIR 22, but found ${LLVM_PACKAGE_VERSION}; "
                      "run tools/dev build, or set MLIR_DIR")
endif()
find_package(nlohmann_json REQUIRED)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# What every part of the compiler builds with. The compiler spends its time in
# MLIR's shared library, so with no build type -O1 gives the shortest build.
add_library(OsloCompiler INTERFACE)
target_include_directories(OsloCompiler INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(OsloCompiler SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR} ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_compile_options(OsloCompiler INTERFACE $<$<CONFIG:>:-O1>)
target_link_libraries(OsloCompiler INTERFACE MLIR LLVM)
# A wheel has these libraries in ../lib. The old kind of search path also serves
# what they link in turn.
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
target_link_options(OsloCompiler INTERFACE LINKER:--disable-new-dtags)

# Parsing these is most of the time that a source of the compiler takes.
set(common_headers
  <deque> <filesystem> <numbers> <set> <span> <sstream> <variant>
  <llvm/ADT/MapVector.h> <llvm/ADT/StringExtras.h> <llvm/ADT/TypeSwitch.h>
  <llvm/Support/FormatVariadic.h> <llvm/Support/JSON.h>
  <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/Math/IR/Math.h> <mlir/IR/BuiltinOps.h> <mlir/IR/IRMapping.h>
  <mlir/IR/Matchers.h> <mlir/IR/TypeUtilities.h> <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h> <dialects/exec/ExecOps.h> <dialects/oslo/OsloOps.h>)
# CMake's would make them system headers, which get no warnings and no lint.
set(CMAKE_PCH_PROLOGUE "")
file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(OsloPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(OsloPrecompiled PRIVATE OsloCompiler)
target_precompile_headers(OsloPrecompiled PRIVATE ${common_headers})
# The result holds the paths of its checkout. So ccache never keeps it, and goes
# by this file in its place, which lets checkouts share their objects. It still
# hashes the text of each header.
set_target_properties(OsloPrecompiled PROPERTIES CXX_COMPILER_LAUNCHER "")
file(TIMESTAMP ${MLIR_CMAKE_DIR}/MLIRConfig.cmake mlir_time UTC)
file(CONFIGURE OUTPUT CMakeFiles/OsloPrecompiled.dir/cmake_pch.hxx.pch.sum
     CONTENT "${LLVM_PACKAGE_VERSION} ${mlir_time} ${common_headers}")
# CMake would also name the header itself, by a path that ccache hashes as it is.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set(CMAKE_CXX_COMPILE_OPTIONS_USE_PCH -Xclang -include-pch -Xclang <PCH_FILE>)
endif()

# oslo_tablegen(<target> <file.td> <output> <flags> [<output> <flags>]...)
function(oslo_tablegen target source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    tablegen(MLIR ${output} ${flags}
             EXTRA_INCLUDES ${PROJECT_SOURCE_DIR} ${MLIR_INCLUDE_DIRS})
  endwhile()
  add_public_tablegen_target(${target})
  add_dependencies(OsloCompiler ${target})
endfunction()

# oslo_library(<name> <sources>... [LINKS <libraries>...])
function(oslo_library name)
  cmake_parse_arguments(ARG "" "" "LINKS" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC OsloCompiler ${ARG_LINKS})
  target_precompile_headers(${name} REUSE_FROM OsloPrecompiled)
endfunction()

add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(tools)

enable_testing()
add_subdirectory(test)

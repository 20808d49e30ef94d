cmake_minimum_required(VERSION 3.25)

find_program(OSLO_CCACHE ccache)
if(OSLO_CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${OSLO_CCACHE})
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
endfunction()

add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(tools)

enable_testing()
add_subdirectory(test)

# The runtime configures alone too: cmake -S runtime -B build-runtime
cmake_minimum_required(VERSION 3.25)
project(OsloRuntime LANGUAGES CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

# What every part of the runtime builds with.
add_library(OsloRuntimeOptions INTERFACE)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH root)
target_include_directories(OsloRuntimeOptions INTERFACE ${root})
target_compile_features(OsloRuntimeOptions INTERFACE cxx_std_20)
add_compile_options($<$<CONFIG:>:-O2>)

# oslo_runtime_library(<name> <sources>... [LINKS <libraries>...])
function(oslo_runtime_library name)
  cmake_parse_arguments(ARG "" "" "LINKS" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC OsloRuntimeOptions ${ARG_LINKS})
endfunction()

# oslo_runtime_executable(<name> <back end>)
# A planned binary starts as a copy of it. The search path is that of a bundle,
# and of the old kind, which also serves what the bundle's libraries link.
function(oslo_runtime_executable name backend)
  add_executable(${name} Main.cpp)
  target_link_libraries(${name} PRIVATE ${backend} OsloMain)
  target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--as-needed,--disable-new-dtags)
  set_target_properties(${name} PROPERTIES
    BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/oslo-libs)
endfunction()

find_package(nlohmann_json REQUIRED)

add_subdirectory(support)
add_subdirectory(options)
add_subdirectory(program)
add_subdirectory(optim)
add_subdirectory(data)
add_subdirectory(checkpoint)
add_subdirectory(launch)
add_subdirectory(selftest)
add_subdirectory(log)
add_subdirectory(control)
add_subdirectory(execute)
add_subdirectory(profile)
add_subdirectory(feed)
add_subdirectory(state)
add_subdirectory(save)
add_subdirectory(train)
add_subdirectory(inference)
oslo_runtime_library(OsloMain main/Main.cpp LINKS OsloInference)
add_subdirectory(cpu)
add_subdirectory(cuda)

if(NOT TARGET OsloCudaBackend)
  return()
endif()
find_package(Boost REQUIRED CONFIG COMPONENTS context)

file(STRINGS ${OSLO_cublasLt_INCLUDE_DIR}/cublas_api.h cublas_major
     REGEX "define CUBLAS_VER_MAJOR")
string(REGEX MATCH "[0-9]+" cublas_major "${cublas_major}")

# oslo_standin_library(<name> <folder> <sources>...)
# One library that answers to the names of all three of NVIDIA's.
function(oslo_standin_library name folder)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_include_directories(${name} SYSTEM PUBLIC ${OSLO_cuda_INCLUDE_DIR}
    ${OSLO_cublasLt_INCLUDE_DIR} ${OSLO_nccl_INCLUDE_DIR})
  file(MAKE_DIRECTORY ${folder})
  foreach(alias libcuda.so.1 libcublasLt.so.${cublas_major} libnccl.so.2)
    file(CREATE_LINK lib${name}.so ${folder}/${alias} SYMBOLIC)
  endforeach()
endfunction()

set(folder ${PROJECT_BINARY_DIR}/standins)
oslo_standin_library(OsloStandins ${folder}
  CublasLt.cpp Driver.cpp Exchange.cpp Grid.cpp Intrinsics.cpp Memory.cpp
  Module.cpp Nccl.cpp Product.cpp Retarget.cpp Streams.cpp Support.cpp)
target_include_directories(OsloStandins PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(OsloStandins SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_options(OsloStandins PRIVATE -O2 -fno-semantic-interposition)
set_source_files_properties(Intrinsics.cpp PROPERTIES
  COMPILE_OPTIONS -frounding-math)
target_link_libraries(OsloStandins PRIVATE Boost::context LLVM)

if(OSLO_cudnn_INCLUDE_DIR)
  target_sources(OsloStandins PRIVATE Cudnn.cpp)
  target_include_directories(OsloStandins SYSTEM PRIVATE ${OSLO_cudnn_INCLUDE_DIR})
  file(STRINGS ${OSLO_cudnn_INCLUDE_DIR}/cudnn_version.h cudnn_major
       REGEX "define CUDNN_MAJOR")
  string(REGEX MATCH "[0-9]+" cudnn_major "${cudnn_major}")
  file(CREATE_LINK libOsloStandins.so ${folder}/libcudnn.so.${cudnn_major} SYMBOLIC)
endif()

oslo_standin_library(OsloPlantedFaults ${folder}/faulty Faults.cpp)
target_link_libraries(OsloPlantedFaults PRIVATE OsloStandins ${CMAKE_DL_LIBS})

find_package(GTest REQUIRED)
oslo_unit_test(StandinTest CublasLtTest.cpp DriverTest.cpp NcclTest.cpp
  LINKS OsloStandins)

# The tests that need a GPU run here too. PTX written by hand has no IR to run.
add_test(NAME CudaDeviceTestUnderStandins
         COMMAND CudaDeviceTest --gtest_filter=-*RunsPtx*)
add_test(NAME NcclTestUnderStandins COMMAND NcclTest)

set(scratch ${CMAKE_CURRENT_BINARY_DIR}/scratch)
file(MAKE_DIRECTORY ${scratch})
set_tests_properties(StandinTest CudaDeviceTestUnderStandins NcclTestUnderStandins
  PROPERTIES ENVIRONMENT "OSLO_KEEP_NVVM=${scratch};TMPDIR=${scratch}"
             ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:${folder}"
             FAIL_REGULAR_EXPRESSION "SKIPPED" TIMEOUT 600)

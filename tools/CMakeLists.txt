add_subdirectory(import)
add_subdirectory(report)
add_subdirectory(oslo)
add_subdirectory(oslo-opt)

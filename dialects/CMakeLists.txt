add_subdirectory(oslo)
add_subdirectory(exec)

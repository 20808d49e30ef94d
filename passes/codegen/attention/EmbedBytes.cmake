# cmake -DINPUT=<file> -DOUTPUT=<file> -P EmbedBytes.cmake
# Writes a file's bytes as the inside of a C++ array initializer.
file(READ ${INPUT} bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
file(WRITE ${OUTPUT} "${bytes}\n")

// How the files of the C library start. They belong to the machine, so neither
// a bundle nor a wheel holds them. tools/python/setup.py reads this too.
"ld-linux", "libc.so", "libdl.so", "libm.so", "libpthread.so", "libresolv.so",
    "librt.so", "libutil.so",

"""Running a launch plan: the GPU, the emulator, array exchange and the cache."""

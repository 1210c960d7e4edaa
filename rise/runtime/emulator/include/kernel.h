// What comes before a plan's CUDA text.
#pragma once
#include "contract.h"
#include "ptx.h"

// The addresses that build.py reads. The linker defines the two ends of the image.
#define EMU_EXPORT extern "C" __attribute__((visibility("default"))) const void* const
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];
EMU_EXPORT emu_image_begin = __ehdr_start;
EMU_EXPORT emu_image_end = _end;

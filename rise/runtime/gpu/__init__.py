"""The PyCUDA device. Importing any module here but `nvcc` needs PyCUDA and an NVIDIA driver."""

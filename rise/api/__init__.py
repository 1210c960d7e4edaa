"""Programs and kernels: compiling, families of shapes, and saving."""

"""The operators, a module for each family. They know neither file formats nor kernels."""

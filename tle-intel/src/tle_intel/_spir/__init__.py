"""From the LLVM IR of Triton's AMD backend to SPIR-V."""

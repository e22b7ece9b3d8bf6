"""Turns a GPU's LLVM IR into code for the CPU."""

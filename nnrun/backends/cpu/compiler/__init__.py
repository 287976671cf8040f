"""From a kernel to LLVM IR, and from that to object code for any target."""

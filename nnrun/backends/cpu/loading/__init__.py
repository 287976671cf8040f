"""Finds a kernel's object code, or has it compiled, and links it into this process."""
